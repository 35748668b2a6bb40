"""`focus worker` processes for a story, each in a folder of its own."""

import time
from contextlib import contextmanager

from tests.support.forked import Forked
from tests.support.story import toml

SECRET = "made-up-secret-5be1c07a94d2f8e3a6b0"


def until(holds, explain=lambda: "", seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)


def use_luigid(folder, url):
    (folder / "luigi.cfg").write_text(f"[core]\nscheduler_url = {url}\n")


class Worker:
    def __init__(self, folder, url, settings, env, forked):
        self.folder = folder
        folder.mkdir()
        use_luigid(folder, url)
        (folder / "focus.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in settings.items() if v is not None))
        env = {name: value for name, value in env.items() if value is not None}
        self.process = Forked("focus", ["worker"], folder, env, new_interpreter=not forked)

    @property
    def log(self):
        return self.process.output

    def says(self, words):
        until(lambda: words in self.log or self.process.poll() is not None, lambda: self.log)
        assert words in self.log, self.log
        return self


class Crew:
    def __init__(self, story, url, **table):
        self.story, self.url, self.workers = story, url, []
        use_luigid(story.folder, url)
        story.settings["workers"] = table
        story.env["FOCUS_WORKER_SECRET"] = SECRET

    def start(self, env=None, **settings):
        """With the story's settings and variables, except for these. None leaves one out."""
        story = self.story
        folder = story.folder.with_name(f"{story.folder.name}-worker-{len(self.workers)}")
        self.workers.append(Worker(folder, self.url, story.settings | settings, story.env | (env or {}), story.forked))
        return self.workers[-1]

    def hire(self, count=1, **options):
        return [worker.says("Waiting for shards") for worker in [self.start(**options) for _ in range(count)]]


@contextmanager
def crewed(story, url, **table):
    crew = Crew(story, url, **table)
    try:
        yield crew
    finally:
        for worker in crew.workers:
            worker.process.kill()
            worker.process.wait()
    assert not (logs := [worker.log for worker in crew.workers if "Traceback" in worker.log]), logs[0]
