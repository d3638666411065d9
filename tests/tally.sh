# shellcheck shell=bash
# Runs steps under time limits and counts their results, for tests/run and .ci/run.

passed=0
failed=0
skipped=0
failures=()
scratch=$(mktemp -d)
output=$scratch/output
declare -A jobs_ahead
trap 'rm -rf "$scratch"' EXIT
trap 'kill -INT $(jobs -p) 2>/dev/null; wait; exit 130' INT TERM HUP

# limited SECONDS COMMAND...: shows the command's output, and keeps it in $output.
# At the limit the command is interrupted, so that it cleans up, and killed half a minute later.
limited() {
    local job
    : >"$output"
    timeout --verbose --signal=INT --kill-after=30 "$@" </dev/null &>>"$output" &
    job=$!
    tail --pid=$job --sleep-interval=0.1 --lines=+1 --follow "$output" &
    wait $!
    wait $job
}

# ahead NAME SECONDS COMMAND...: begins a step in the background. `suite NAME` or `check NAME`,
# without a command, waits for it and counts it.
ahead() {
    # shellcheck disable=SC2016 # the inner shell expands these
    timeout --verbose --signal=INT --kill-after=30 "$2" bash -c '"$@"; echo $? >"$0"' \
        "$scratch/$1.status" "${@:3}" </dev/null &>"$scratch/$1.log" &
    jobs_ahead[$1]=$!
}

# step NAME [SECONDS COMMAND...]: as `limited`, or for what `ahead` has begun.
step() {
    echo "== $1"
    if (($# > 1)); then
        limited "${@:2}"
        return
    fi
    # Once it has ended, its number may be another process's.
    if jobs -rp | grep -qx "${jobs_ahead[$1]}"; then
        wait "${jobs_ahead[$1]}"
    fi
    tee "$output" <"$scratch/$1.log"
    return "$(cat "$scratch/$1.status" 2>/dev/null || echo 124)"
}

# count NAME STATUS PASSED FAILED SKIPPED: a step that crashed, ran out of time or tested nothing
# has failed, whatever it said before.
count() {
    local name=$1 status=$2 passes=$3 fails=$4 skips=$5
    if ((fails == 0 && (status != 0 || passes + skips == 0))); then
        fails=1
    fi
    if [[ ${CI-} == true ]] && ((skips > 0)); then
        name+=", with skips, which fail in CI"
        fails=$((fails + skips)) skips=0
    fi
    ((fails == 0)) || failures+=("$name (exit status $status)")
    passed=$((passed + passes)) failed=$((failed + fails)) skipped=$((skipped + skips))
}

# The number before a word in the last line of $output, as in "3 passed, 1 failed"; or 0.
reported() {
    tail -n 1 "$output" | grep -oP "\\d+(?= $1)" || echo 0
}

# suite NAME [SECONDS COMMAND...]: for a command that closes with such a line.
suite() {
    step "$@"
    count "$1" $? "$(reported passed)" $(($(reported failed) + $(reported error))) \
        "$(reported skipped)"
}

# check NAME [SECONDS COMMAND...]: for a command that passes or fails as a whole.
check() {
    step "$@"
    local status=$?
    count "$1" $status $((status == 0)) 0 0
    return $status
}

finish() {
    local line="$passed passed, $failed failed"
    ((skipped == 0)) || line+=", $skipped skipped"
    ((failed == 0)) || printf 'Failed: %s\n' "${failures[@]}"
    echo "$line"
    exit $((failed > 0))
}
