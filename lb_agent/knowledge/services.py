"""The public services: their addresses, paced requests that never go on to another host, and paged replies."""

import html
import logging
import os
import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from itertools import count
from time import sleep
from typing import TYPE_CHECKING, Any, Generic
from urllib.parse import urljoin, urlsplit
from xml.etree import ElementTree

from filelock import FileLock

from lb_agent.knowledge.records import Item
from lb_assets import __version__
from lb_assets.errors import InputError, RunFailed
from lb_assets.home import lb_home

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import Response

ADDRESS_VARIABLE = "LB_LOOKUP_URL"
OFF = "off"

PAGE_SIZE = 100
_INLINE_TAG = re.compile(r"</?(span|i|b|em|strong|sub|sup|u|a|font|italic|bold)(\s[^<>]*)?>", re.IGNORECASE)
_BLOCK_TAG = re.compile(r"</?(p|br|h\d|div|li|ul|ol|title|sec)(\s+\w+=[^<>]*)?\s*/?>", re.IGNORECASE)

KEY_VARIABLE = "NCBI_API_KEY"
CALLER = "plasmagraph"
_ATTEMPTS, _MAX_REDIRECTS, _LONGEST_WAIT = 4, 3, 60
_BUSY = (429, 500, 502, 503, 504)
_ERROR_KEYS = ("errMsg", "error", "ERROR")
_MESSAGE_KEYS = (*_ERROR_KEYS, "messages", "message", "ErrorMessage")


class LookupFailed(RunFailed):
    """A service gave no answer that can be trusted. Having no hits is an answer.

    Example:
        >>> GeneDB(timeout=0.001).get_gene("BRAF")  # doctest: +SKIP
        Traceback (most recent call last):
        LookupFailed: MyGene.info did not answer in 0.001 s.
    """


@dataclass(frozen=True)
class Service:
    """A public service. `pause` is the least time between two requests, in seconds."""

    name: str
    title: str
    public_address: str
    pause: float

    @property
    def address(self) -> str:
        if not (gateway := os.environ.get(ADDRESS_VARIABLE, "").strip()):
            return self.public_address
        if gateway.lower() == OFF:
            raise LookupFailed(f"Look-ups are switched off on this machine: {ADDRESS_VARIABLE} is {OFF}.")
        if urlsplit(gateway).scheme not in ("http", "https"):
            raise InputError(f"{ADDRESS_VARIABLE} must start with http:// or https://, or be {OFF}.")
        return f"{gateway.rstrip('/')}/{self.name}"


# Europe PMC allows 500 requests a minute, NCBI 3 a second and STRING 1. RCSB's own client sends 10 a second.
# The others publish no limit.
MYGENE = Service("mygene", "MyGene.info", "https://mygene.info/v3", 0.2)
REACTOME = Service("reactome", "Reactome", "https://reactome.org/ContentService", 0.2)
STRING = Service("string", "STRING", "https://version-12-0.string-db.org/api/json", 1.0)
UNIPROT = Service("uniprot", "UniProt", "https://rest.uniprot.org/uniprotkb", 0.2)
ALPHAFOLD = Service("alphafold", "AlphaFold DB", "https://alphafold.ebi.ac.uk", 0.2)
RCSB_SEARCH = Service("rcsb-search", "RCSB PDB", "https://search.rcsb.org/rcsbsearch/v2", 0.1)
RCSB_DATA = Service("rcsb-data", "RCSB PDB", "https://data.rcsb.org/rest/v1", 0.1)
RCSB_FILES = Service("rcsb-files", "RCSB PDB", "https://files.rcsb.org", 0.1)
CLINVAR = Service("ncbi", "ClinVar", "https://eutils.ncbi.nlm.nih.gov/entrez/eutils", 0.37)
EUROPE_PMC = Service("europepmc", "Europe PMC", "https://www.ebi.ac.uk/europepmc/webservices/rest", 0.125)


@dataclass(frozen=True)
class Found(Generic[Item]):
    """A page, or all that was read. `total` is how many the service has, if it says."""

    items: list[Item]
    total: int | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Connection:
    service: Service
    timeout: float

    def get(self, path: str, params: dict[str, Any] | None = None, *, may_be_absent: bool = False) -> Any:
        """The decoded reply. None if the thing `may_be_absent` and the service says that it is."""
        reply = self.send(path, params, may_be_absent=may_be_absent)
        return None if reply is None else self.decode(reply)

    def send(
        self, path: str, params: dict[str, Any] | None = None, *, body: Any = None, may_be_absent: bool = False
    ) -> "Response | None":
        """Make a request. `path` is below the service's address, or a link that the service gave."""
        url = urljoin(f"{self.service.address}/", path)
        for _ in range(_MAX_REDIRECTS + 1):
            reply = self._with_retries(url, params, body)
            if not reply.has_redirect_location:
                break
            url, params = urljoin(url, reply.headers["Location"]), None
        # A web page that says 404 is from a proxy or a moved service, and says nothing of the query.
        is_page = "html" in reply.headers.get("Content-Type", "")
        if may_be_absent and reply.status_code in (204, 404) and not is_page:
            return None
        if reply.status_code != 200:
            raise self.failure(f"answered with HTTP {reply.status_code}", _message(_content(reply), _MESSAGE_KEYS))
        return reply

    def decode(self, reply: "Response") -> Any:
        """JSON, or an XML element. Several services report errors with HTTP 200."""
        if (content := _content(reply)) is None:
            raise self.failure("sent a reply that cannot be read")
        if message := _message(content, _ERROR_KEYS):
            raise self.failure("reported an error", message)
        return content

    def failure(self, what: str, detail: str = "") -> LookupFailed:
        if key := os.environ.get(KEY_VARIABLE):
            detail = detail.replace(key, "(the key)")
        detail = plain(detail)[:300].rstrip(".")
        return LookupFailed(f"{self.service.title} {what}{': ' if detail else ''}{detail}.")

    def _with_retries(self, url: str, params: dict[str, Any] | None, body: Any) -> "Response":
        if urlsplit(url)[:2] != urlsplit(self.service.address)[:2]:
            raise self.failure("pointed to another host, which was not asked")
        for attempt in range(1, _ATTEMPTS + 1):
            reply = self._request(url, params, body)
            if reply.status_code not in _BUSY or attempt == _ATTEMPTS:
                break
            wait = max(2.0 ** (attempt - 1), _seconds_asked(reply))
            if wait > _LONGEST_WAIT:
                raise self.failure(f"is busy (HTTP {reply.status_code}), and asks to be left for {wait:.0f} s")
            sleep(wait)
        return reply

    def _request(self, url: str, params: dict[str, Any] | None, body: Any) -> "Response":
        import httpx2  # here, since most runs write a report without any look-up

        try:
            with _paced(self.service):
                return httpx2.request(
                    "GET" if body is None else "POST",
                    url,
                    params={name: value for name, value in (params or {}).items() if value is not None} or None,
                    json=body,
                    headers={"User-Agent": f"{CALLER}/{__version__}"},
                    timeout=self.timeout,
                    verify=_certificates(),
                )
        except httpx2.TimeoutException:
            raise self.failure(f"did not answer in {self.timeout:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # its text may have the address, and so the key
            raise self.failure(f"could not be reached ({type(error).__name__})") from None


@cache
def _certificates() -> "SSLContext":
    """Read once, and not for each request."""
    import httpx2

    return httpx2.create_ssl_context()


def _has_no_key(record: logging.LogRecord) -> bool:
    return "api_key=" not in record.getMessage()


logging.getLogger("httpx2").addFilter(_has_no_key)  # it logs each address, and NCBI's key travels in that


def _seconds_asked(reply: "Response") -> float:
    """The wait of a Retry-After header, which gives seconds or a date."""
    asked = reply.headers.get("Retry-After", "")
    if moment := parsedate_tz(asked):
        return mktime_tz(moment) - time.time()
    return int(asked) if asked.isdecimal() else 0


@contextmanager
def _paced(service: Service) -> Iterator[None]:
    """One request at a time and a pause between them, across all processes of this `LB_HOME`."""
    stamp = lb_home() / "lookups" / "turns" / service.name
    with FileLock(stamp.with_suffix(".lock")):
        if stamp.exists() and (rest := service.pause - max(time.time() - stamp.stat().st_mtime, 0)) > 0:
            sleep(rest)
        try:
            yield
        finally:
            stamp.touch()


def _content(reply: "Response") -> Any:
    try:
        return ElementTree.fromstring(reply.content) if reply.content.startswith(b"<?xml") else reply.json()
    except (ValueError, ElementTree.ParseError):
        return None


def _message(content: Any, keys: tuple[str, ...]) -> str:
    if isinstance(content, ElementTree.Element):
        content = {child.tag: child.text for child in content}
    elif isinstance(content, list) and content:
        content = content[0]
    found = next(filter(None, map(content.get, keys)), "") if isinstance(content, dict) else ""
    return " ".join(map(str, found)) if isinstance(found, list) else str(found)


def whole(items: Iterable[Item], *notes: str) -> Found[Item]:
    found = list(items)
    return Found(found, len(found), list(filter(None, notes)))


def read_pages(pages: Iterable[Found[Item]], limit: int, key: Callable[[Item], Hashable]) -> Found[Item]:
    """Read up to `limit` distinct items, and no page that is not needed. A page with nothing new ends the walk."""
    items: dict[Hashable, Item] = {}
    total = None
    for page in pages:
        total = page.total if total is None else total
        before = len(items)
        items |= {key(item): item for item in page.items}
        if len(items) == before or len(items) >= (limit if total is None else min(limit, total)):
            break
    if total is None and len(items) < limit:
        total = len(items)
    is_short = total is not None and len(items) < min(limit, total)
    notes = [f"The service counts {total:,} hits, but its pages ended after {len(items):,}."] if is_short else []
    return Found(list(items.values())[:limit], total, notes)


def read_offsets(
    read: Callable[[int, int], Found[Item] | None], limit: int, key: Callable[[Item], Hashable], most: int = PAGE_SIZE
) -> Found[Item]:
    """`read_pages` where `read` gives the page of an offset and a size, which is at `most` this, or None at the end."""
    size = min(limit, most)
    starts = count(0, size)
    return read_pages(iter(lambda: read(next(starts), size), None), limit, key)


def plain(text: str | None) -> str:
    """Without markup or control characters. `p<0.05` is no markup."""
    text = _BLOCK_TAG.sub(" ", _INLINE_TAG.sub("", html.unescape(text or "")))
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
