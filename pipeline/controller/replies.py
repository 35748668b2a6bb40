"""Tell people on a PR what became of their requests, once."""

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter
from pipeline.core.artifacts import Notification
from pipeline.core.state.requests import Reply
from pipeline.render.reply import reply_marker, reply_text


def owed(active: ActiveFocus) -> list[Reply]:
    unmerged = {pr.number for pr in active.observed.prs if pr.state != "merged"}
    return [reply for reply in active.state.requests.replies if reply.pr in unmerged]


def post(active: ActiveFocus, writer: CheckpointWriter) -> None:
    """Post, then record. A run that died between the two has left the reply's marker on the PR."""
    forge = active.connection.forge
    for reply in owed(active):
        if not any(reply_marker(reply) in comment.body for comment in forge.comments(reply.pr)):
            forge.comment(reply.pr, reply_text(reply, active.summary, active.issue.url))
        writer.note(active.scope, Notification(key=reply.about.id, replied_on=reply.pr), about=reply.about)
