"""The manual's links lead somewhere, its commands are real, and those that need only simulated data run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from bci_offline import cli as offline
from bci_stream.commands import live, replay

ROOT = Path(__file__).parents[1]
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OFFLINE = typer.main.get_command(offline.app)
COMMANDS = {
    "bci-live": typer.main.get_command(live.app),
    "bci-replay": typer.main.get_command(replay.app),
    **{f"bci-offline {name}": command for name, command in OFFLINE.commands.items()},
}


def blocks(page, *languages):
    found = BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    return [text for language, text in found if language in languages]


def prose(page):
    return BLOCK.sub("", (ROOT / page).read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines(text):
    """Our own commands in lines of a shell."""
    lines = re.split(r"\n|&&", text.replace("\\\n", ""))
    lines = [line.removeprefix("$").strip() for line in lines]
    return [line for line in lines if re.match(r"bci-(live|replay|offline) ", line)]


def options_of(command):
    return {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts} | {"--help"}


def parse(line, in_a_sentence=False):
    """Check a line's options and their values, without running it. A sentence may name options without the rest."""
    (name,) = [name for name in COMMANDS if f"{line} ".startswith(f"{name} ")]
    arguments = shlex.split(line.removeprefix(name), comments=True)
    if not (in_a_sentence and set(arguments) <= options_of(COMMANDS[name])):
        COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if f"]({page}" not in prose("README.md")] == ["README.md"]


@pytest.mark.parametrize("page", PAGES)
def test_each_command_line_parses(page):
    for line in command_lines("\n".join(blocks(page, "sh", "console"))):
        parse(line)
    for code in re.findall(r"`(bci-[^`]*)`", prose(page).replace("\n", " ")):
        for line in command_lines(code):
            parse(line, in_a_sentence=True)


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("docs/") and "measurements" not in page])
def test_each_option_that_is_named_exists(page):
    options = {name for command in COMMANDS.values() for name in options_of(command)}
    assert set(re.findall(r"`(--[\w-]+)", prose(page))) <= options


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_examples_that_parse_and_explains_each_option(name):
    examples = command_lines(COMMANDS[name].help.partition("Example")[2])
    assert examples
    for line in examples:
        parse(line)
    for parameter in COMMANDS[name].params:
        assert parameter.help.partition("Default:")[0], parameter.name


def test_the_first_replay_prints_what_the_manual_shows(cli):
    line, *shown = blocks("docs/replay.md", "console")[0].splitlines()
    status, out, notices = cli(*shlex.split(line.removeprefix("$")))
    assert status == 0
    times = re.compile(r" +[\d.]+ ms|\d{8}-\d{6}")
    printed = times.sub("", notices + out).replace("\\", "/").splitlines()
    assert [text for text in shown if times.sub("", text) not in printed] == []


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/audit.md", r"\nmotor The score"),
        ("docs/reports.md", r"(?s)We decoded.*sim/ID03"),
        ("docs/continuous.md", r" s: left"),
    ],
)
def test_the_programs_on_simulated_data_run(page, printed, sim_data, capsys):
    for subject in "ID01", "ID03", "ID05":
        without = shutil.ignore_patterns("Session2", "Run3*")
        shutil.copytree(sim_data / "sim" / subject, f"replay_data/sim/{subject}", ignore=without)
    for program in blocks(page, "python"):
        if '"sim' in program:
            exec(program, {})
    assert re.search(printed, capsys.readouterr().out)
