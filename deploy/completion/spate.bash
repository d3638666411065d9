# shellcheck shell=bash
# Completion of spate for bash. `spate complete` knows the commands, and asks the daemon for names.

# Readline would take what follows an @ for a host's name.
_spate_files_after_at() {
    local kept=$1 start=$2 file
    for file in "$start"*; do
        if [[ -d $file ]]; then
            compopt -o nospace
            file+=/
        fi
        if [[ -e $file ]]; then
            printf -v file %q "$file"
            COMPREPLY+=("$kept$file")
        fi
    done
}

_spate() {
    local kind lead rest word before
    COMPREPLY=()
    {
        { read -r kind && IFS= read -r lead && IFS= read -r rest; } || return 0
        # Readline replaces only $2, which begins after the last colon or equals sign.
        word=$lead$rest
        [[ $word == *"$2" ]] && before=${word%"$2"}
        while IFS=$'\t' read -r word _; do
            word=$lead$word
            COMPREPLY+=("${word#"${before-}"}")
            [[ $word == *[:/] ]] && compopt -o nospace
        done
    } < <("${1/#\~\//$HOME/}" complete "${COMP_LINE:0:COMP_POINT}" "${COMP_LINE:COMP_POINT}" \
        2>/dev/null)

    case $kind:$lead in
    files:*@) _spate_files_after_at "${lead#"${before-}"}" "$rest" ;;
    files:*) compopt -o default ;;
    directories:*) compopt -o dirnames ;;
    esac
    return 0
}

complete -F _spate spate
