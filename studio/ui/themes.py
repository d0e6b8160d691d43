"""Themes: YAML files of colours, bundled or the user's own."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rich.color import Color as RichColor
from rich.style import Style
from textual.color import Color, ColorParseError

from studio.domain.problems import StudioError
from studio.features.scaffold.bundled import bundled
from studio.ui.preferences import ConfigFile, config_folder
from studio.ui.widgets.canvas import PaintedTheme
from studio.ui.widgets.hits import CURRENT_HIT, HIT
from studio.ui.widgets.rows import Painter

DEFAULT = "dark"
_INKS = ("muted", "accent", "passed", "scored", "failed", "error", "tool")
_COLOURS = ("background", "foreground", "border", "selection", *_INKS)


@dataclass
class Palette:
    """The colours of one theme file."""

    name: str
    is_dark: bool
    colours: dict[str, Color]

    def textual_theme(self) -> PaintedTheme:
        hexes = {name: colour.hex6 for name, colour in self.colours.items()}
        theme = PaintedTheme(
            name=self.name,
            dark=self.is_dark,
            primary=hexes["accent"],
            accent=hexes["accent"],
            background=hexes["background"],
            surface=hexes["background"],
            panel=hexes["selection"],
            foreground=hexes["foreground"],
            success=hexes["passed"],
            warning=hexes["scored"],
            error=hexes["failed"],
            variables={"border-blurred": hexes["border"], "text-muted": hexes["muted"]},
        )
        theme.painter = Painter(self.styles())
        return theme

    def _tint(self, name: str) -> RichColor:
        """A background with enough of a colour to stand out, and little enough for text to be read on it."""
        return self.colours["background"].blend(self.colours[name], 0.28).rich_color

    def styles(self) -> dict[str, Style]:
        rich = {name: colour.rich_color for name, colour in self.colours.items()}
        faint = self.colours["background"].blend(self.colours["selection"], 0.5).rich_color
        return {name: Style(color=rich[name]) for name in _INKS} | {
            "plain": Style(color=rich["foreground"]),
            "strong": Style(color=rich["foreground"], bold=True),
            "unchecked": Style(color=rich["tool"]),
            "removed": Style(color=rich["foreground"], bgcolor=self._tint("failed"), bold=True),
            "added": Style(color=rich["foreground"], bgcolor=self._tint("passed"), bold=True),
            HIT: Style(color=rich["scored"], reverse=True, meta={HIT: True}),
            CURRENT_HIT: Style(color=rich["accent"], reverse=True, bold=True, underline=True, meta={CURRENT_HIT: True}),
            "normal": Style(bgcolor=rich["background"]),
            "selected": Style(bgcolor=rich["selection"]),
            "marked": Style(bgcolor=faint),
            "bar": Style(bgcolor=faint),
        }


def theme_files() -> dict[str, Path]:
    folders = (bundled("themes"), config_folder() / "themes")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.y*ml"))}


def load_palette(name: str, path: Path | None = None) -> Palette:
    """Colours that a theme leaves out come from the bundled dark or light one."""
    path = path or theme_files().get(name)
    if not path:
        raise StudioError(f"There is no theme `{name}`.")
    file = ConfigFile(path)
    data = file.read(["dark", *_COLOURS])
    is_dark = data.pop("dark", True)
    if is_dark not in (True, False, "yes", "no"):
        raise file.error("`dark` should be true or false", "dark")
    base = "dark" if is_dark in (True, "yes") else "light"
    colours = {} if len(data) == len(_COLOURS) else bundled_palette(base).colours
    for key, value in data.items():
        try:
            colours[key] = Color.parse(str(value))
        except ColorParseError:
            raise file.error(f'`{key}` should be a colour, such as "#6cb6ff" with its quotes', key) from None
    return Palette(name, base == "dark", colours)


def bundled_palette(name: str) -> Palette:
    return load_palette(name, bundled("themes") / f"{name}.yaml")


def remembered() -> str:
    with suppress(OSError, ValueError):
        return (config_folder() / "theme").read_text("utf-8").strip()
    return DEFAULT


def remember(name: str) -> None:
    config_folder().mkdir(parents=True, exist_ok=True)
    (config_folder() / "theme").write_text(f"{name}\n", "utf-8")


def stamp(name: str) -> object:
    """Changes when the theme's file does."""
    with suppress(KeyError, OSError):
        path = theme_files()[name]
        status = path.stat()
        return path, status.st_mtime_ns, status.st_size
    return None
