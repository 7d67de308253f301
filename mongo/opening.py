"""Opening the database, and the runs that a user has named."""

from experiment import folders
from experiment.errors import InputError
from mongo import reading
from mongo.reading import Summary
from mongo.store import Store, is_untouched, shared_store


def open_store(url: str | None) -> Store:
    """The database, after sending it anything that waits for it on this machine."""
    store = shared_store(url)
    if any(folders.unsent().glob("*/")):
        from mongo.spool import send_abandoned

        send_abandoned(store)
    return store


def open_runs(url: str | None, selector: str | None) -> tuple[Store, list[Summary]]:
    """The database and the selected runs, of which there is at least one."""
    if is_untouched(url):
        raise InputError("There are no runs yet.")
    store = open_store(url)
    if runs := reading.find(store, selector):
        return store, runs
    raise InputError(f"No run matches {selector}." if selector else "There are no runs yet.")


def trained[Selector](selector: Selector) -> Selector | str:
    """For whatever needs a policy, `latest` passes over matches, which have no steps."""
    return "latest,steps>0" if str(selector).strip().lower() == "latest" else selector


def open_run(url: str | None, selector: str) -> tuple[Store, Summary]:
    store, runs = open_runs(url, selector)
    if len(runs) > 1:
        raise InputError(f"{selector} is {len(runs)} runs. Name one, such as {runs[-1].id}.")
    return store, runs[0]
