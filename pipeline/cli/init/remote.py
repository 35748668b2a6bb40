"""From a remote's address to the `[forge]` table. Nothing of the address's user or password is kept."""

import re
from typing import Literal
from urllib.parse import urlsplit

import requests

from pipeline.core.errors import FocusError

Kind = Literal["github", "gitea", "local"]
LOCAL = {"kind": "local", "repo": ".focus-forge"}
_GITHUB_COM = re.compile(r"((ssh|www)\.)?github\.com([-_][\w-]+)?|github([-_][\w-]+)?")  # with aliases of ssh's config
_NAMES: dict[str, Kind] = {
    r"github|\.ghe\.com$": "github",
    r"gitea|forgejo|^codeberg\.org$": "gitea",
    r"gitlab|bitbucket|dev\.azure\.com$|\.sr\.ht$": "local",
}


def forge_table(url: str | None, kind: Kind | None) -> dict[str, str]:
    """`kind` is the operator's choice, if any."""
    place = _split(url) if url and kind != "local" else None
    if not place:
        if kind in ("github", "gitea"):
            raise FocusError(f"`--forge {kind}` needs a remote on that server. Add one with `git remote add origin`.")
        return LOCAL
    host, server, repo = place
    if kind != "gitea" and _GITHUB_COM.fullmatch(host):
        return {"kind": "github", "repo": repo}
    kind = kind or next((named for hint, named in _NAMES.items() if re.search(hint, host)), None) or _ask(server)
    return LOCAL if kind == "local" else {"kind": kind, "repo": repo, "api_url": server}


def _split(url: str) -> tuple[str, str, str] | None:
    """The host, the server's web address and `owner/name`. None for a folder."""
    if "://" not in url:
        url = re.sub(r"^([^/]+?):/?", r"ssh://\1/", url)
    try:
        parts = urlsplit(re.sub(r"://.*@", "://", url))  # a password may hold a slash
        host, port = parts.hostname, parts.port
    except ValueError:
        raise FocusError("The remote's address cannot be read. Correct it with `git remote set-url`.") from None
    path = parts.path.strip("/").removesuffix(".git").split("/")
    if not host or len(path) < 2:
        return None
    web = parts.scheme in ("http", "https")
    plain = parts.scheme == "http" and re.fullmatch(r"localhost|127(\.\d+){3}|::1", host)
    # An ssh port, or that of plain http on another machine, says nothing about where https is served.
    address = parts.netloc if port and (plain or parts.scheme == "https") else f"[{host}]" if ":" in host else host
    server = "/".join([f"{'http' if plain else 'https'}://{address}", *(path[:-2] if web else ())])
    return host, server, "/".join(path[-2:])


def _ask(server: str) -> Kind:
    """Each kind gives itself away without a token, even where it refuses to answer."""
    try:
        headers = requests.get(f"{server}/api/v3/meta", timeout=5, allow_redirects=False).headers
        if any(name.lower().startswith("x-github-") for name in headers):
            return "github"
        answer = requests.get(f"{server}/api/v1/version", timeout=5, allow_redirects=False).text
        if re.match(r'\{"version":|\{"message":"Only signed in user', answer):
            return "gitea"
    except requests.RequestException:
        pass
    raise FocusError(
        f"Cannot tell what kind of forge {server} is. Run `focus init --forge github` for GitHub Enterprise Server, "
        "`--forge gitea` for Gitea, or `--forge local` to keep the issue and PR in a folder."
    )
