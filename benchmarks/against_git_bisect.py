"""A cold bisect over every 2.x release, against `git bisect run` with uv."""

import json
import shutil
from collections.abc import Iterator

from measuring import HERE, Figure, Scratch, scratch, until
from packaging.version import Version

from torchmatrix.environments.resolve.pinned import GRACE
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import Sources

SCRIPT = HERE.parent / "tests/cases/regressions/load_numpy_checkpoint.py"
GOOD, BAD, FIRST_BAD = "2.0.0", "2.16.0", "2.6.0"


def figures() -> Iterator[Figure]:
    with scratch() as place:
        shutil.copy(SCRIPT, place.work)
        ends = (f"--good=torch={GOOD}", f"--bad=torch={BAD}")
        search = place.torchmatrix("bisect", SCRIPT.name, *ends, "--runtime=docker", "--json")
    answer = json.loads(search.out)
    if [(each["axis"], each["bad"]) for each in answer["culprits"]] != [("torch", FIRST_BAD)]:
        raise SystemExit(f"torchmatrix blames {answer['culprits']}")
    ours = next(second for second, line in search.lines if line.endswith(", 0 between"))
    with scratch() as place:
        theirs, checking = with_git(place, answer["results"][0]["stack"]["python"])
    yield Figure(
        "Cold bisect over all 2.x releases, up to the boundary",
        f"{ours:.0f} s",
        f"{theirs:.0f} s",
        f"0.8 of its time: {ours / theirs:.2f}",
        ours <= 0.8 * theirs,
    )
    yield Figure(
        "The same, if the baseline tests both ends too",
        f"{ours:.0f} s",
        f"{theirs + checking:.0f} s",
    )
    yield Figure("The same to its end, passengers and pin included", f"{search.seconds:.0f} s")


def with_git(place: Scratch, python: str) -> tuple[float, float]:
    """Seconds for the search, which takes the ends on trust, and then for testing those."""

    def git(*arguments: object) -> str:
        author = ("-c", "user.name=benchmark", "-c", "user.email=", "-c", "commit.gpgsign=false")
        return place.with_uv("git", *author, *arguments).out

    step = (HERE / "baselines/bisect-step", place.python(python), SCRIPT)
    git("init", "--quiet")
    for version, release in Sources.open(Settings.load()).index.releases("torch").items():
        usable = release.wheels and not (release.yanked or version.is_prerelease)
        if usable and release.date and Version(GOOD) <= version <= Version(BAD):
            (place.work / "requirements.txt").write_text(f"torch=={version}\nnumpy\nsetuptools\n")
            (place.work / "as-of").write_text(until(str(release.date + GRACE)))
            git("add", "requirements.txt", "as-of")
            git("commit", "--message", version)
            git("tag", version)
    git("bisect", "start", BAD, GOOD)
    searching = place.with_uv("git", "bisect", "run", *step).seconds
    if (blamed := git("log", "-1", "--format=%s", "bisect/bad").strip()) != FIRST_BAD:
        raise SystemExit(f"git blames {blamed}")
    checking = 0.0
    for end, code in ((GOOD, 0), (BAD, 1)):
        git("checkout", "--quiet", end)
        checking += place.with_uv(*step, code=code).seconds
    return searching, checking
