#include "dataplane/link/budget.h"

#include "dataplane/link/tuning.h"

static size_t charge_for(size_t held)
{
    return excess(held, WIRE_INITIAL_CREDIT);
}

/*
 * A channel that gets stuck keeps what it holds. So each takes at most half of what the others have
 * left, and a quarter of the budget serves only to bring channels up to the floor, which
 * is an eighth of the budget at most. Only what the path needs may go beyond that, and still it
 * leaves something, so that channels which compete come to equal shares.
 */
size_t budget_share(const struct budget *budget, size_t held, size_t floor, size_t needed)
{
    size_t left = excess(budget->limit, budget->reserved - charge_for(held));
    size_t up_to_floor = lesser(lesser(charge_for(floor), budget->limit / 8), left / 2);
    size_t beyond_floor = excess(left, budget->limit / 4) / 2;
    size_t for_path = lesser(charge_for(needed), excess(left, budget->limit / 8) / 8 * 7);
    return WIRE_INITIAL_CREDIT + greater(greater(up_to_floor, beyond_floor), for_path);
}

size_t budget_allows(const struct budget *budget, size_t held, size_t floor)
{
    return greater(held, budget_share(budget, held, floor, 0));
}

void budget_hold(struct budget *budget, size_t *held, size_t new_held)
{
    size_t old_charge = charge_for(*held);
    size_t reserved = budget->reserved;
    size_t others;
    do {
        others = reserved - old_charge;
        *held = lesser(new_held,
                       WIRE_INITIAL_CREDIT + greater(old_charge, excess(budget->limit, others)));
    } while (
        charge_for(*held) != old_charge &&
        !atomic_compare_exchange_weak(&budget->reserved, &reserved, others + charge_for(*held)));
}
