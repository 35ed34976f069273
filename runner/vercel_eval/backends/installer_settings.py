"""Reads the host's settings for pip and npm, and tells their credentials from the rest."""

import configparser
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from vercel_eval.errors import Fault

_PREFIXES = ("PIP_", "NPM_CONFIG_")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_PIP_FILE = "PIP_CONFIG_FILE"
_NPM_FILE = "NPM_CONFIG_USERCONFIG"

# The sets below hold names in the form that `_option_name` returns.
_CERTIFICATE_FILES = {
    "cert",
    "cafile",
    "ssl-cert-file",
    "requests-ca-bundle",
    "node-extra-ca-certs",
}
_PROXY_OPTIONS = {"proxy", "http-proxy", "https-proxy", "all-proxy"}
_REGISTRY_OPTIONS = {"index-url", "extra-index-url", "find-links", "no-index", "registry"}
# Any option that is not listed here might hold a credential.
_PUBLIC_OPTIONS = {
    *_CERTIFICATE_FILES,
    *_PROXY_OPTIONS,
    *_REGISTRY_OPTIONS,
    *("no-proxy", "noproxy", "timeout", "default-timeout", "retries"),
    *("trusted-host", "disturl", "nodedir", "ca", "strict-ssl"),
}
_CREDENTIAL_ENDINGS = ("auth", "token", "password", "secret", "key")
_URL = re.compile(
    r"(?P<scheme>://)(?:(?P<login>[^\s/]+)@)?(?P<host>[^\s/?\"']*)(?P<path>[^\s?\"']*)"
    r"(?:\?(?P<query>[^\s\"']*))?"
)

Setting = tuple[str, str]  # a name and a value


@dataclass(frozen=True, repr=False)
class InstallerSettings:
    """Settings for pip and npm. They may hold credentials, so the class has no `repr`."""

    variables: tuple[Setting, ...] = ()
    pip: tuple[Setting, ...] = ()  # of pip.conf
    npm: tuple[Setting, ...] = ()  # of .npmrc

    def public(self) -> "InstallerSettings":
        """Return only the certificates and the addresses, without their logins and queries."""
        return InstallerSettings(
            _public_settings(self.variables), _public_settings(self.pip), _public_settings(self.npm)
        )

    def credentials(self) -> set[str]:
        return {each for setting in self._all() for each in _credentials_in(*setting) if each}

    def certificate_files(self) -> set[str]:
        return {value for name, value in self._all() if _option_name(name) in _CERTIFICATE_FILES}

    def registries(self) -> list[Setting]:
        """Return the settings that say where packages come from, without their credentials."""
        public = _public_settings(self._all())
        return sorted(each for each in public if _option_name(each[0]) in _REGISTRY_OPTIONS)

    def values(self) -> list[str]:
        return [value for _, value in self._all()]

    def files(self) -> Mapping[str, str]:
        """The text of each installer's settings file, by the variable that must name the file."""
        files = {}
        if self.pip:
            files[_PIP_FILE] = "[global]\n" + _lines(self.pip)
        if self.npm:
            files[_NPM_FILE] = _lines(self.npm)
        return files

    def _all(self) -> tuple[Setting, ...]:
        return (*self.variables, *self.pip, *self.npm)


def from_variables(names: Collection[str]) -> InstallerSettings:
    """Return the host's variables that are in `names`, in upper or lower case."""
    return InstallerSettings(tuple(each for each in os.environ.items() if each[0].upper() in names))


def from_host() -> InstallerSettings:
    """The host's variables for pip, npm, proxies and certificates, and its settings files."""
    names = {name.upper() for name in os.environ if name.upper().startswith(_PREFIXES)}
    names = {*names, *_PROXIES, *_CERTIFICATE_VARIABLES} - {_PIP_FILE, _NPM_FILE}
    home = Path.home()
    named = {name.upper(): Path(value) for name, value in os.environ.items()}
    pip_files = [home / ".pip/pip.conf", home / ".config/pip/pip.conf"]
    if _PIP_FILE in named:
        pip_files = [named[_PIP_FILE]]
    return InstallerSettings(
        from_variables(names).variables,
        read_pip_files([Path("/etc/pip.conf"), *pip_files]),
        read_npm_file(named.get(_NPM_FILE, home / ".npmrc")),
    )


def read_pip_files(paths: Collection[Path]) -> tuple[Setting, ...]:
    """Return the settings that apply to `pip install`. A later file overrides an earlier one."""
    parser = configparser.RawConfigParser()
    for path in paths:
        try:
            parser.read_string(_read_if_possible(path))
        except configparser.Error:
            # The parser's own message quotes the line, which may hold a password.
            raise Fault(f"{path} is not a valid settings file for pip") from None
    settings = {
        name.replace("_", "-"): " ".join(value.split())
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
    }
    return tuple(settings.items())


def read_npm_file(path: Path) -> tuple[Setting, ...]:
    lines = [line.strip() for line in _read_if_possible(path).splitlines()]
    parts = [line.partition("=") for line in lines if line and not line.startswith(("#", ";"))]
    return tuple(
        (name.strip(), value.strip() if equals else "true") for name, equals, value in parts
    )


def _read_if_possible(path: Path) -> str:
    return path.read_text("utf-8", "replace") if os.access(path, os.R_OK) and path.is_file() else ""


def _lines(settings: tuple[Setting, ...]) -> str:
    return "".join(f"{name} = {value}\n" for name, value in settings)


def _option_name(name: str) -> str:
    """Normalise a name: `NPM_CONFIG_REGISTRY` and `@scope:registry` both give `registry`."""
    name = name.lower().replace("_", "-").removeprefix("pip-").removeprefix("npm-config-")
    return name.rpartition(":")[2].removesuffix("[]")


def _with_scheme(name: str, value: str) -> str:
    """Add `http://` to a proxy written as `user:password@host`, so that `_URL` matches it."""
    lacks_scheme = _option_name(name) in _PROXY_OPTIONS and "@" in value and "://" not in value
    return f"http://{value}" if lacks_scheme else value


def _public_settings(settings: tuple[Setting, ...]) -> tuple[Setting, ...]:
    return tuple(
        (name, _URL.sub(r"\g<scheme>\g<host>\g<path>", _with_scheme(name, value)))
        for name, value in settings
        if _option_name(name) in _PUBLIC_OPTIONS
    )


def _credentials_in(name: str, value: str) -> Iterator[str]:
    if _option_name(name).endswith(_CREDENTIAL_ENDINGS):
        yield value.strip("\"'")
    for url in _URL.finditer(_with_scheme(name, value)):
        if url["login"]:
            user, _, password = url["login"].partition(":")
            yield from (password or user, unquote(password or user))
            yield f"{url['login']}@{url['host']}"  # for a password too short to look for alone
        yield url["query"] or ""
