"""Finds the changes that would ask Azure for a name or id that the stack still holds.

Pulumi creates before it deletes, so a name that leaves the config is still taken during that deploy. Throughout, `old`
has the pools of the last deploy and `new` has today's, each by its name in the config.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class NamedPool:
    """The names and the id that one pool has or has had."""

    previous_name: str | None = None
    pool_id: str | None = None
    """The pool's `poolId`, if the config fixes its id."""
    earlier_names: Collection[str] = ()
    """The pool's earlier names, after any of which its identity, its files and its id may still be named."""


Pools = Mapping[str, NamedPool]


def predecessor(name: str, old: Pools, new: Pools) -> str | None:
    """Returns what the last deploy called one of today's pools, or None if the pool is new."""
    if name in old:
        return name
    previous_name = new[name].previous_name
    if previous_name in old:
        return previous_name
    return None


def with_earlier_names(old: Pools, new: Pools) -> dict[str, NamedPool]:
    """Returns today's pools, each with all the names that it has had, for the next deploy to compare with."""
    pools = {}
    for name, pool in new.items():
        names = {pool.previous_name} if pool.previous_name else set()
        old_name = predecessor(name, old, new)
        if old_name:
            names.update(old[old_name].earlier_names)
        pools[name] = replace(pool, earlier_names=sorted(names - {name}))
    return pools


def pool_refusals(old: Pools, new: Pools) -> Iterator[str]:
    """Yields a message for each of today's pools that would take another pool's name or id."""
    todays_name_by_old_name = {predecessor(name, old, new): name for name in new}
    for name, pool in sorted(new.items()):
        if name in old and pool.previous_name in old:
            yield (
                f"The pools {name} and {pool.previous_name} both exist, so one cannot be renamed to the other. "
                f"Remove pools.{name}.previousName."
            )
        for holder_name, holder in sorted(old.items()):
            if holder_name in (name, pool.previous_name):
                # This is the pool itself, as the last deploy had it.
                continue
            stays_as = todays_name_by_old_name.get(holder_name)
            held_names = {held_name.lower() for held_name in (holder_name, *holder.earlier_names)}
            if name.lower() in held_names:
                yield name_is_held(name, holder_name, stays_as)
            elif pool.pool_id and holder.pool_id and pool.pool_id.lower() == holder.pool_id.lower():
                yield id_is_held(name, pool.pool_id, holder_name, is_leaving=stays_as is None)


def name_is_held(name: str, holder: str, stays_as: str | None) -> str:
    """Returns the error for a new pool whose name another pool still has in Azure.

    `stays_as` is the holder's name in today's config, or None if the holder has left it.
    """
    if stays_as:
        return (
            f"The pool {stays_as} was once called {name}, and its identity or files still have that name in Azure. "
            f"Give the new pool {name} another name."
        )
    taken = f"The pool {holder} still has the name {name} in Azure, where case does not count."
    return f"{taken} {_rename_advice(name, holder)}"


def id_is_held(name: str, pool_id: str, holder: str, *, is_leaving: bool) -> str:
    """Returns the error for a pool whose id another pool, the holder, still has in Azure.

    `is_leaving` says that the holder has left today's config, so that a rename may have been meant.
    """
    taken = f"The pool {name} would get the id {pool_id}, which the pool {holder} still has."
    if is_leaving:
        return f"{taken} {_rename_advice(name, holder)}"
    return f"{taken} Give {holder} another poolId in one `up`, and give {name} this one in the next."


def _rename_advice(name: str, holder: str) -> str:
    return (
        f"To rename it in place, set pools.{name}.previousName to {holder}. To start afresh, remove {holder} in one "
        f"`up`, and add {name} in the next."
    )


def case_refusals(section: str, old: Collection[str], new: Collection[str]) -> Iterator[str]:
    """Yields a message for each name that changes only in case, in a section whose entries have no `previousName`."""
    leaving = {name.lower(): name for name in old if name not in new}
    for name in sorted(new):
        if name not in old and name.lower() in leaving:
            old_name = leaving[name.lower()]
            yield (
                f"Azure compares names without case, so {section}.{name} is the same as {old_name}, which still "
                f"exists. Choose a name that differs by more than case, or remove {old_name} in one `up` and add "
                f"{name} in the next."
            )
