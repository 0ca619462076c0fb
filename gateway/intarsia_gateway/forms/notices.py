"""What the terminal and the pages both say of a collection's state."""

from intarsia.domain import wording
from intarsia.v1.collection_pb2 import Progress, Status
from intarsia.v1.query_pb2 import Query, SearchResponse

ABOUT_AWAY = "What is away can still be found. If it is gone for good, run `intarsia forget`."


def knows_words(status: Status) -> bool:
    return any(extractor.text_feature for extractor in status.recipe.extractors)


def about_unmatched(query: Query, reply: SearchResponse) -> list[str]:
    notices = []
    for unwanted, notice in (
        (False, "No picture clearly shows {}. These are only the nearest."),
        (True, "No picture clearly shows {}, so ruling it out changes nothing."),
    ):
        texts = (region.thing.text for region in query.regions if region.unwanted == unwanted)
        if missing := [f"“{text}”" for text in texts if text in reply.unmatched]:
            notices.append(notice.format(" or ".join(missing)))
    return notices


def job_in_words(job: Progress) -> str:
    counts = f" {job.done:,} of {job.total:,} {job.unit}" if job.total else ""
    return job.activity + counts.rstrip()


def about_recipe(status: Status) -> list[str]:
    """What the collection lacks for now, or could gain."""
    if status.HasField("postponed_recipe"):
        return [wording.WITHOUT_MODELS]
    if status.incomplete:
        return [words_so_far(status)]
    if status.HasField("next_recipe") or wording.name_of(status.recipe) != "default":
        return []
    gains = [
        *([] if status.recipe.segmenter.HasField("model") else ["select whole things"]),
        *([] if status.recipe.HasField("model") else ["match by what they show"]),
        *([] if knows_words(status) else ["search by words"]),
    ]
    listed = " and ".join(filter(None, (", ".join(gains[:-1]), *gains[-1:])))
    return [f"To {listed}, run `intarsia reindex`. It downloads models once."] if gains else []


def words_so_far(status: Status) -> str:
    done = max(0, status.images - status.incomplete)
    return f"Words can find {done:,} of the {status.images:,} pictures so far; the rest follow."
