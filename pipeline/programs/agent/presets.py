"""Well-known coding agents, as data.

Arguments, `env` and `files` may name these values. A group of arguments or a variable is left out if one has none.

    $model     the `model` setting; `$provider/$model_id` are its halves, and `$PROVIDER` is in capitals
    $url       the gateway, as the provider's own client takes it; `$versioned_url` always has the API's version,
               and `$litellm_url` is the one of the two that LiteLLM takes for this provider
    $key       the gateway's placeholder; `$key_env` is the variable that holds it
    $thread    the thread to continue
    $usd       what the turn may cost
    $brief     the brief's text; `$scratch` is a folder that lasts for the turn
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pipeline.programs.agent import events


@dataclass(frozen=True)
class Provider:
    """A model API, as the usual settings of its gateway."""

    upstream: str
    key_env: str
    url_env: str
    version: str  # the first part of its paths


PROVIDERS = {
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1"),
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "/v1beta"
    ),
}


@dataclass(frozen=True)
class Preset:
    program: str
    install: str  # the version that the preset was tried with
    model: str  # an example; where it has the form `provider/id`, the tool speaks to many providers and needs a model
    gateway: Provider  # for that example
    command: tuple[str, ...]  # groups of arguments
    read: events.Reader
    events_file: str | None = None  # in `$scratch`: JSON or JSON lines. Without one, events are on standard output
    resume: str | None = None  # the arguments that continue a thread. None: the tool cannot
    memory: str = ""  # a pattern for the file in the agent's home that holds the thread
    memory_has: str = ""  # text that is in that file once the thread can be continued
    reports_usd: bool = True
    cumulative: bool = False  # it reports the cost and tokens of the whole thread, not of the turn
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Any] = field(default_factory=dict)  # JSON or YAML, in `$scratch` or under `~/`
    generated_files: tuple[str, ...] = ()
    file_flag: str | None = None  # for a tool that must be told which files to edit
    has_shell: bool = True  # without one it cannot write the report, so it says it
    fails_on: tuple[str, ...] = ()  # sandbox backends

    @property
    def names_thread(self) -> bool:
        """Whether the tool tells threads apart by an id in its events. If not, `memory` is the one thread."""
        return "$thread" in (self.resume or "")


_COMMAND_SECONDS = 600  # for a shell command, since a try takes as long as the evaluation
_LITELLM = {
    "$PROVIDER_API_BASE": "$litellm_url",
    "$PROVIDER_BASE_URL": "$litellm_url",
    "$PROVIDER_API_KEY": "$key",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it fetches its prices from the network
    "LITELLM_MODE": "PRODUCTION",  # or it loads `.env` files
}

PRESETS = {
    "claude-code": Preset(
        program="claude",
        install="npm install --global @anthropic-ai/claude-code@2.1.358",
        model="claude-sonnet-4-5",
        gateway=PROVIDERS["anthropic"],
        command=(
            "--print --output-format stream-json --verbose --dangerously-skip-permissions",
            "--safe-mode --setting-sources= --strict-mcp-config",
            "--model $model",
            "--max-budget-usd $usd",
        ),
        read=events.claude_code,
        resume="--resume $thread --allow-account-switch",
        memory=".claude/projects/*/$thread.jsonl",
        memory_has='"type":"user"',  # it creates the file at once, but writes messages a moment later
        cumulative=True,
        env={
            "ANTHROPIC_BASE_URL": "$url",
            "ANTHROPIC_API_KEY": "$key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "IS_SANDBOX": "1",  # or it refuses to run as root
            "BASH_DEFAULT_TIMEOUT_MS": str(_COMMAND_SECONDS * 1000),
        },
        # Its shell tool looks at files through /proc/self/fd, which sandlock refuses. It would go on paying regardless.
        fails_on=("landlock",),
    ),
    "codex": Preset(
        program="codex",
        install="npm install --global @openai/codex@0.177.4",
        reports_usd=False,
        model="gpt-6.2-sol",
        gateway=PROVIDERS["openai"],
        command=(
            "exec --json --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --ignore-rules",
            "--model $model",
            "-c allow_login_shell=false",  # a login shell may drop what `[setup]` put on PATH
            "-c model_provider=focus -c model_providers.focus.name=focus"
            " -c model_providers.focus.base_url=$url -c model_providers.focus.env_key=$key_env",
        ),
        read=events.codex,
        resume="resume $thread -",
        memory=".codex/sessions/*/*/*/rollout-*-$thread.jsonl*",
        cumulative=True,
    ),
    "gemini": Preset(
        program="gemini",
        install="npm install --global @google/gemini-cli@0.72.0",
        reports_usd=False,
        model="gemini-2.5-pro",
        gateway=PROVIDERS["gemini"],
        command=("--skip-trust --approval-mode yolo --output-format stream-json", "--model $model"),
        read=events.gemini,
        resume="--resume $thread",
        memory=".gemini/tmp/*/chats/session-*",
        memory_has="$thread",
        env={
            "GOOGLE_GEMINI_BASE_URL": "$url",
            "GEMINI_API_KEY": "$key",
            # It reads settings before `--skip-trust` acts, so only a relaunch would load the repository's.
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_SANDBOX": "false",
        },
        files={
            "~/.gemini/settings.json": {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
                "privacy": {"usageStatisticsEnabled": False},
                "advanced": {"ignoreLocalEnv": True},
                "hooksConfig": {"enabled": False},
            }
        },
    ),
    "aider": Preset(
        program="aider",
        install="uv tool install --python 3.12 aider-chat==0.86.2",
        model="anthropic/claude-sonnet-4-5",
        gateway=PROVIDERS["anthropic"],
        command=(
            "--model $model --message-file ${FOCUS_BRIEF} --yes-always",
            # Nothing stops it from reading the repository's `.aider.conf.yml`, but arguments overrule that file.
            "--load /dev/null --no-restore-chat-history --no-watch-files --no-copy-paste --no-gui",
            "--no-auto-commits --no-dirty-commits --no-gitignore --no-dry-run --no-auto-lint --no-auto-test",
            "--no-detect-urls --no-suggest-shell-commands --disable-playwright",
            "--no-pretty --no-stream --no-fancy-input",
            "--no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings",
            "--analytics-log $scratch/events.jsonl --input-history-file $scratch/input",
            # Past this size it pays a model to summarise the chat, and reports no cost for that.
            "--chat-history-file ${HOME}/aider-chat.md --max-chat-history-tokens 60000",
        ),
        read=events.aider,
        events_file="events.jsonl",
        resume="--restore-chat-history",
        memory="aider-chat.md",
        env=_LITELLM
        | {
            "PYTHON_DOTENV_DISABLED": "1",
            "COLUMNS": "100000",  # or the report's line is wrapped
        },
        # With this cache it takes the prices that it was installed with, and does not try to fetch them.
        files={"~/.aider/caches/model_prices_and_context_window.json": {"none": {}}},
        generated_files=(".aider.tags.cache.v*/",),
        file_flag="--file",
        has_shell=False,
    ),
    "mini-swe-agent": Preset(
        program="mini",
        install="uv tool install mini-swe-agent==2.4.6 --with litellm==1.81.10",
        model="anthropic/claude-sonnet-4-5",
        gateway=PROVIDERS["anthropic"],
        command=(
            # By its bare name, a `mini.yaml` in the repository would be taken for the tool's own.
            "--config ../config/mini.yaml --config $scratch/task.yaml",
            "--model $model --yolo --exit-immediately --output $scratch/trajectory.json",
            "--cost-limit $usd",
        ),
        read=events.mini_swe_agent,
        events_file="trajectory.json",
        env=_LITELLM
        | {
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",  # or a model whose price it does not know cannot be used
        },
        files={"task.yaml": {"run": {"task": "$brief"}, "environment": {"timeout": _COMMAND_SECONDS}}},
    ),
    "opencode": Preset(
        program="opencode",
        install="npm install --global opencode-ai@1.19.5",
        model="anthropic/claude-sonnet-4-5",
        gateway=PROVIDERS["anthropic"],
        command=("run --pure --auto --format json --title focus --model $model",),
        read=events.opencode,
        resume="--session $thread",
        memory=".local/share/opencode/opencode*.db",
        env={
            "OPENCODE_CONFIG": "$scratch/opencode.json",
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": str(_COMMAND_SECONDS * 1000),
        },
        files={
            "opencode.json": {
                "provider": {
                    "$provider": {
                        "options": {"baseURL": "$versioned_url", "apiKey": "{env:$key_env}"},
                        "models": {"$model_id": {}},  # it cannot fetch its list, so it may not know this one
                    }
                },
                "share": "disabled",
                "snapshot": False,
            }
        },
    ),
}
