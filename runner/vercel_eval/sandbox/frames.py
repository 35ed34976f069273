"""What travels between the runner and a supervisor: one line of JSON a frame, with bytes in Base64.

A request has an `id`, an `op` and the fields of its type below. A frame from the supervisor has
that `id` and a type `t`. Each direction has a running number `n`.
"""

from typing import Literal, TypedDict

# For each stream ("1" or "2") that went past its limit: the number of bytes dropped, and the tail.
Overflow = dict[str, tuple[int, str]]
# A path, its `st_size` and `st_mode`, the text of a link, the path with all links resolved, and
# the ids of its user and group.
TreeEntry = tuple[str, int, int, str | None, str, int, int]


class Empty(TypedDict):
    """A request or an answer with no fields of its own."""


class ChannelRequest(TypedDict):
    to: int  # the id of a command, a connection or a listener


class SendRequest(ChannelRequest):
    data: str


class CreditRequest(ChannelRequest):
    size: int  # how many more bytes of the connection may be sent to the runner


class AsUser(TypedDict, total=False):
    user: str | None  # files are opened with the rights of this user


class PeekAnswer(TypedDict):
    overflow: Overflow


class SpawnRequest(TypedDict):
    argv: list[str]
    env: dict[str, str]
    timeout: float | None
    group: str  # a sweep kills the commands of one group
    user: str | None
    limit: int  # how many bytes of stdout, and of stderr, are sent
    raw: bool  # stdin stays open, and stdout has no limit
    keep_servers: bool  # a kill ends only the command's foreground


class SweepRequest(TypedDict):
    """Kills the commands of a group, and all that they started."""

    group: str


class SweepAnswer(TypedDict):
    survivors: list[int]


class CountAnswer(TypedDict):
    """How many processes the sandbox's commands have."""

    processes: int  # each thread counts


class MissingRequest(TypedDict):
    """Asks which of the programs are not on PATH."""

    programs: list[str]
    path: str | None  # in place of the sandbox's own PATH


class MissingAnswer(TypedDict):
    programs: list[str]


class ReadRequest(AsUser):
    path: str
    offset: int
    size: int


class ReadAnswer(TypedDict):
    data: str
    size: int  # of the whole file


class FilePiece(TypedDict):
    path: str
    mode: int | None  # the permissions to set once this piece is written
    owner: tuple[int, int] | None  # the ids of the user and group, if not those of the writer
    is_folder: bool
    link: str | None  # the target, if the file is a symbolic link
    append: bool
    replaces: bool  # whatever is at the path makes way, and its owner's permissions are no obstacle
    data: str


class WriteRequest(AsUser):
    files: list[FilePiece]


class PathRequest(AsUser):
    path: str


class WalkAnswer(TypedDict):
    entries: list[TreeEntry]


class RemoveRequest(AsUser):
    paths: list[str]


class PathAnswer(TypedDict):
    path: str


# For a changed file in a `kept` zone the content is sent, and in a `listed` zone only the metadata.
# A `skipped` zone is not scanned.
Zone = Literal["kept", "listed", "skipped"]


class ZoneRule(TypedDict):
    name: str  # a regular expression for the last part of a path, which is quick to test
    path: str  # a regular expression for the whole path, which is relative within the workspace
    zone: Zone


class TrackRequest(AsUser):
    """Sets which changes to files `changes` reports. `user` is the agent's."""

    kept: list[str]  # the paths at which a `kept` zone starts
    lists_the_rest: bool  # the rest of the sandbox is a `listed` zone
    isolation: str  # as the backend names it
    rules: list[ZoneRule]  # the last that matches decides
    max_held: int  # how many folders, and how many entries of one folder, may be in memory


class ChangesRequest(TypedDict):
    """Starts or continues a scan for what has changed since the last scan."""

    is_silent: bool  # the scan updates the baseline, and reports nothing
    is_last: bool


class Version(TypedDict, total=False):
    mode: int  # as `st_mode`
    size: int
    link: str
    modified: int
    owner: int
    time_from: str  # the path of a file that had this mtime and size at the last scan
    is_hard_link: bool
    is_touched: bool  # only the mtime of a kept file has changed, so the change counts as `listed`
    data: str  # the content, if it is sent; in `after`, it is empty and follows the pieces


class Change(TypedDict):
    path: str
    zone: Zone
    before: Version | None
    after: Version | None


class ChangesAnswer(TypedDict):
    changes: list[Change | str]  # a text is a piece of the content of the next change's `after`
    problems: dict[Zone, str]  # why changes are missing
    is_done: bool


class SurvivorsAnswer(TypedDict):
    """Whether a process that a group's commands started is alive."""

    any: bool


# A path, the mode, the size or None for a link, and the start of the content's SHA-256.
FileDigest = tuple[str, int, int | None, str]
# A path, its owner, and its mtime in nanoseconds or else its place in the order of the mtimes.
FileAttributes = tuple[str, int | None, int | None, int | None]
# The path of a FIFO, a socket or a device, and its `st_mode`.
SpecialFile = tuple[str, int]


class DigestsRequest(TrackRequest):
    with_newest: bool


class DigestsAnswer(TypedDict):
    files: list[FileDigest]  # those that have changed since the sandbox was made
    newest: list[str]  # in Base64, the contents of the last of them in the workspace


class UnknownFile(TypedDict):
    path: str
    mode: int
    size: int | None  # None if it is no regular file
    is_remade: bool  # a service has made the file again, so whatever is at the path stays


class WatchRequest(AsUser):
    files: list[UnknownFile]


class UsedAnswer(TypedDict):
    paths: list[str]


class UsedRequest(UsedAnswer):
    """Asks which of these watched files have been read."""

    reset: bool  # they then count as unread again


class SpecialRequest(AsUser):
    files: list[SpecialFile]


class TimesRequest(TypedDict):
    paths: list[str]


class TimesAnswer(TypedDict):
    modified: dict[str, int]  # the mtime in nanoseconds of each path that exists


class AttributesRequest(TypedDict):
    files: list[FileAttributes]


class PortsRequest(TypedDict):
    ports: list[int]  # 0 stands for any free port


class PortsAnswer(TypedDict):
    ports: list[int]


class HostsRequest(TypedDict):
    """Adds names to /etc/hosts."""

    addresses: dict[str, str]  # by name


class _FlowControl(TypedDict, total=False):
    window: int | None  # how many bytes of a connection may be sent before the first credit


class DialRequest(_FlowControl):
    first: str  # Base64 of what to send as soon as the connection is made
    port: int
    channel: int


class _ListenAddress(TypedDict, total=False):
    address: str  # by default 127.0.0.1
    port: int  # by default any free one


class ListenRequest(_FlowControl, _ListenAddress):
    channel: int  # gets an `accept` frame for each connection


class ResendRequest(TypedDict):
    first: int  # the number of the first frame to send again


class ListenAnswer(TypedDict):
    port: int


class _Envelope(TypedDict, total=False):
    """The fields that every frame gets as it is sent."""

    n: int
    id: int


class HelloFrame(_Envelope):
    t: Literal["hello"]
    workspace: str


class HeartbeatFrame(_Envelope):
    """Sent at intervals, to show that the supervisor is alive."""

    t: Literal["beat"]


class GapFrame(_Envelope):
    """The numbers of the requests have skipped one, so a request was lost on its way."""

    t: Literal["gap"]


class DoneFrame(_Envelope):
    """A request has succeeded. The frame also holds the fields of that request's answer."""

    t: Literal["done"]


# A file does not exist, the supervisor has run out of descriptors, or anything else.
Cause = Literal["missing", "descriptors", "other"]


class ErrorFrame(_Envelope):
    t: Literal["error"]
    message: str
    cause: Cause


class DataFrame(_Envelope):
    t: Literal["data"]
    stream: int  # 1 for stdout or a connection, 2 for stderr
    data: str


class _CommandEnd(TypedDict, total=False):
    code: int
    timed_out: bool
    overflow: Overflow
    left_running: bool  # processes that the command started live on


class ExitFrame(_Envelope, _CommandEnd):
    """A command or a connection has ended. Only a command's frame has further fields."""

    t: Literal["exit"]


class AcceptFrame(_Envelope):
    t: Literal["accept"]
    channel: int  # of the new connection


class LostFrame(_Envelope):
    """Never sent: the runner gives it to each channel when the stream breaks."""

    t: Literal["lost"]


Frame = (
    HelloFrame
    | HeartbeatFrame
    | GapFrame
    | DoneFrame
    | ErrorFrame
    | DataFrame
    | ExitFrame
    | AcceptFrame
    | LostFrame
)
