"""Runs the shell commands in the manual, with the programs that `cargo test` has built.

Building again with `--release` would double the time, so `cargo` stands for a function that finds the
target and runs its test build. Only `cargo run` runs anything, and not in a block marked `slow`;
otherwise the packages and targets that are named must only exist.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"

PRELUDE = r"""
set -eu
cargo() {
    local verb=$1 program=$BUILT/stagelight
    shift
    while [ $# -gt 0 ]; do
        case $1 in
            --release | --workspace | --locked) shift ;;
            -p) grep -qx "name = \"$2\"" "$ROOT"/*/Cargo.toml; shift 2 ;;
            --path) test -f "$ROOT/$2/Cargo.toml"; shift 2 ;;
            --bin) program=$BUILT/$2; shift 2 ;;
            --example) program=$BUILT/examples/$2; shift 2 ;;
            --bench) ls "$ROOT"/*/benches/"$2".rs; shift 2 ;;
            --) shift; break ;;
            -*) echo "unknown option $1" >&2; return 1 ;;
            *) break ;;
        esac
    done
    test -x "$program"
    if [ "$verb" = run ] && [ -z "$SLOW" ]; then "$program" "$@"; fi
}
runtime/install-c() { "$ROOT/runtime/install-c" "$1" "$BUILT"; }
benches/peer/install() { bash -n "$ROOT/benches/peer/install"; }
benches/peer/adams() { bash -n "$ROOT/benches/peer/adams"; }
"""


def check_links(page: Path) -> None:
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        if not (page.parent / target).exists():
            raise SystemExit(f"{page}: the link to {target} is broken")


def check_rust_is_tested(page: Path) -> None:
    doctests = ROOT / "tests" / "src" / "lib.rs"
    is_listed = f'"../../{page.relative_to(ROOT)}"' in doctests.read_text()
    if (
        re.search(r"^ *```(rust|rs)\b", page.read_text(), re.MULTILINE)
        and not is_listed
    ):
        raise SystemExit(f"{page}: its Rust is never compiled; list it in {doctests}")


def run_commands(page: Path) -> int:
    blocks = re.findall(
        r"^```sh( slow)?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "runtime").symlink_to(ROOT / "runtime")
        for slow, commands in blocks:
            environment = {"ROOT": str(ROOT), "BUILT": str(BUILT), "SLOW": slow}
            environment["PATH"] = f"{BUILT}:{os.environ['PATH']}"
            result = subprocess.run(
                ["bash", "-c", PRELUDE + commands],
                cwd=folder,
                env=os.environ | environment,
                capture_output=True,
                text=True,
                check=False,
            )
            if result.returncode != 0:
                raise SystemExit(f"{page}: these failed:\n{commands}{result.stderr}")
    return len(blocks)


def main() -> None:
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for page in pages:
        check_links(page)
        check_rust_is_tested(page)
    print(f"the manual's {sum(map(run_commands, pages))} blocks of commands work")


if __name__ == "__main__":
    main()
