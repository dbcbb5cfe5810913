//! Imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each top-level module may import only from those before it.
const JIT: &[&str] = &[
    "limits",
    "types",
    "error",
    "scalar",
    "target",
    "abi",
    "buffer",
    "lang",
    "interpret",
    "ir",
    "arguments",
    "schedule",
    "program",
    "advice",
    "bounds",
    "nest",
    "passes",
    "lir",
    "emit",
    "lower",
    "backend",
    "exec",
    "tune",
];

const RUNTIME: &[&str] =
    &["os", "text", "profile", "report", "collect", "store", "sampler", "api", "capi", "internal"];

/// A module's path from the root of its crate.
type Module = Vec<String>;

/// The source of every module of a crate but its tests, without comments.
fn modules(folder: &Path, path: &[String], found: &mut BTreeMap<Module, String>) {
    for entry in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = entry.file_stem().unwrap().to_str().unwrap().to_owned();
        let own =
            if ["mod", "lib"].contains(&&*name) { path.to_vec() } else { [path, &[name]].concat() };
        if own.last().is_some_and(|name| name == "tests") {
            continue;
        } else if entry.is_dir() {
            modules(&entry, &own, found);
        } else {
            let source = std::fs::read_to_string(entry).unwrap();
            found.insert(
                own,
                source
                    .lines()
                    .filter(|line| !line.trim().starts_with("//"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }
}

/// Every path that the `use` tree or plain path at the start of `text` spells, and the rest of `text`.
fn spelled<'a>(text: &'a str, prefix: &[String], paths: &mut Vec<Module>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = spelled(rest, prefix, paths);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let path = match name {
        "crate" => Vec::new(),
        "super" => prefix[..prefix.len() - 1].to_vec(),
        _ => [prefix, &[name.to_owned()]].concat(),
    };
    match rest.strip_prefix("::") {
        Some(rest) => spelled(rest, &path, paths),
        None => {
            paths.push(path);
            rest
        }
    }
}

struct Crate(BTreeMap<Module, String>);

impl Crate {
    fn read(name: &str) -> Self {
        let mut found = BTreeMap::new();
        modules(
            &PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "..", name, "src"]),
            &[],
            &mut found,
        );
        Self(found)
    }

    /// The paths in `module` that start with one of `starts`.
    fn paths(&self, module: &Module, starts: &[&str]) -> Vec<Module> {
        let (source, mut paths) = (&self.0[module], Vec::new());
        for (at, start) in starts.iter().flat_map(|start| source.match_indices(start)) {
            if !source[..at].ends_with("::") && !source[..at].ends_with("pub(in ") {
                spelled(
                    &source[at + start.strip_suffix("use ").map_or(0, |_| start.len())..],
                    module,
                    &mut paths,
                );
            }
        }
        paths
    }

    /// The module that defines what `path` names, following re-exports.
    fn definer(&self, path: &[String]) -> Module {
        let length =
            (0..=path.len()).rfind(|&length| self.0.contains_key(&path[..length])).unwrap();
        let (module, name) = (path[..length].to_vec(), path.get(length));
        let exports = self.paths(&module, &["use "]);
        let is_own = |export: &&Module| {
            export.len() > module.len() + 1 && self.0.contains_key(&export[..=module.len()])
        };
        exports
            .iter()
            .filter(is_own)
            .find(|export| export.last() == name)
            .map_or(module.clone(), |export| self.definer(export))
    }

    /// Each module that one imports from.
    fn imports(&self) -> BTreeMap<&Module, BTreeSet<Module>> {
        let of = |module: &Module| {
            self.paths(module, &["crate::", "super::"])
                .iter()
                .map(|path| self.definer(path))
                .collect()
        };
        self.0
            .keys()
            .filter(|module| !module.is_empty())
            .map(|module| (module, of(module)))
            .collect()
    }

    /// The imports that point against `layers`.
    fn wrong_way(&self, layers: &[&str]) -> Vec<String> {
        let layer = |module: &Module| {
            let top = module.first()?;
            Some(
                layers
                    .iter()
                    .position(|layer| layer == top)
                    .unwrap_or_else(|| panic!("`{top}` is in no layer")),
            )
        };
        let mut wrong = Vec::new();
        for (module, imports) in self.imports() {
            let later = imports.iter().filter(|import| layer(import) > layer(module));
            wrong.extend(
                later.map(|import| format!("{} imports {}", module.join("::"), import.join("::"))),
            );
        }
        wrong
    }

    /// The files that import themselves by way of others.
    fn in_cycles(&self) -> Vec<String> {
        let imports = self.imports();
        let reaches_itself = |start: &Module| {
            let mut reached = BTreeSet::new();
            let mut pending = Vec::from_iter(imports[start].iter().filter(|&next| next != start));
            while let Some(module) = pending.pop() {
                if reached.insert(module) {
                    pending.extend(imports.get(module).into_iter().flatten());
                }
            }
            reached.contains(start)
        };
        imports
            .keys()
            .filter(|module| reaches_itself(module))
            .map(|module| module.join("::"))
            .collect()
    }
}

#[test]
fn the_compiler_imports_only_from_earlier_layers() {
    assert_eq!(Crate::read("jit").wrong_way(JIT), [""; 0]);
}

#[test]
fn the_runtime_imports_only_from_earlier_layers() {
    assert_eq!(Crate::read("runtime").wrong_way(RUNTIME), [""; 0]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(["runtime", "jit"].map(|name| Crate::read(name).in_cycles()), [[""; 0]; 2]);
}

#[test]
fn a_circle_is_found() {
    let sources =
        [("", ""), ("a", "use crate::b::B;"), ("b", "use super::a::A;"), ("c", "use crate::a::A;")];
    let module = |name: &str| Vec::from_iter(name.split_terminator("::").map(String::from));
    let made_up = Crate(sources.map(|(name, source)| (module(name), source.into())).into());
    assert_eq!(made_up.in_cycles(), ["a", "b"]);
}

#[test]
fn an_import_against_the_layers_is_found_even_through_a_re_export() {
    let swapped = Vec::from_iter(JIT.iter().map(|&layer| match layer {
        "types" => "scalar",
        "scalar" => "types",
        _ => layer,
    }));
    assert_eq!(Crate::read("jit").wrong_way(&swapped)[0], "scalar imports types");
}
