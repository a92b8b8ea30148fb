//! The cargo-fuzz package beside a project's `agentsan.toml`.

use std::fs;
use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::files::{Change, Error, check_name, existing, parsed, unusable};
use super::setuptools::naming_the_package;

/// Where a project has the crate that drives the installed agentsan.
pub const HARNESS_FOLDER: &str = "fuzz/agentsan";
const HARNESS_PATH: &str = "agentsan";
const HARNESS_MANIFEST: &str = include_str!("target-manifest.toml");
const HARNESS_FILES: [(&str, &str); 3] = [
    ("Cargo.toml", HARNESS_MANIFEST),
    ("lib.rs", include_str!("../../../libfuzzer/src/lib.rs")),
    ("callbacks.rs", include_str!("../../../libfuzzer/src/callbacks.rs")),
];
/// Where that crate looks for agentsan last. It is true of one machine, so git ignores it.
const PROGRAM_NOTE: &str = ".agentsan-path";

pub struct FuzzPackage {
    pub changes: Vec<Change>,
    /// All that [`HARNESS_FOLDER`] is to hold, by its names there, unless it does or is not used.
    pub harness: Option<&'static [(&'static str, &'static str)]>,
}

/// Whatever `folder` still lacks for `cargo fuzz run NAME` to work for each of `names`. The targets
/// drive an installed agentsan such as `program`, unless the package is given the `harness` of a
/// checkout, or has one.
pub fn fuzz_package(
    folder: &Path,
    names: &[&str],
    program: &Path,
    harness: Option<&Path>,
) -> Result<FuzzPackage, Error> {
    let path = folder.join("fuzz/Cargo.toml");
    let before = existing(&path)?;
    let template = before.as_deref().unwrap_or(include_str!("fuzz-manifest.toml"));
    let mut manifest = parsed(&path, template)?;
    let dependencies = manifest["dependencies"].or_insert(toml_edit::table()).as_table_like_mut();
    let dependencies =
        dependencies.ok_or_else(|| unusable(&path, "`dependencies` is not a table"))?;
    let dependency = dependencies.entry("agentsan-harness").or_insert(Item::None);
    let path_in = |dependency: &Item| Some(dependency.get("path")?.as_str()?.to_owned());
    let is_ours_or_gone = path_in(dependency).is_some_and(|it| {
        Path::new(&it).starts_with(HARNESS_PATH) || !folder.join("fuzz").join(it).exists()
    });
    let is_thin = harness.is_none() && (dependency.is_none() || is_ours_or_gone);
    let wanted = harness.or(is_thin.then_some(Path::new(HARNESS_PATH))).map(Path::to_string_lossy);
    if let Some(wanted) = wanted.filter(|it| path_in(dependency).as_deref() != Some(it)) {
        *dependency = value(InlineTable::from_iter([("path", &*wanted)]));
    }
    dependencies.entry("libfuzzer-sys").or_insert(value("0.4.13"));

    let mut files = vec![("Cargo.toml".to_owned(), include_str!("root-manifest.toml").to_owned())];
    if let Some(checkout) = harness.and_then(Path::parent) {
        // The versions that the harness was tested with.
        let lock = existing(&checkout.join("Cargo.lock"))?;
        files.extend(lock.map(|text| ("fuzz/Cargo.lock".to_owned(), text)));
    }
    let targets =
        manifest["bin"].or_insert(Item::ArrayOfTables(Default::default())).as_array_of_tables_mut();
    let targets = targets.ok_or_else(|| unusable(&path, "`bin` is not a list of tables"))?;
    for name in names {
        check_name(name)?;
        if targets.iter().all(|target| target.get("name").and_then(Item::as_str) != Some(name)) {
            let file = format!("fuzz_targets/{name}.rs");
            targets.push(Table::from_iter([
                ("name", value(*name)),
                ("path", value(&file)),
                ("test", value(false)),
            ]));
            files.push((
                format!("fuzz/{file}"),
                format!("#![no_main]\n\nagentsan_harness::fuzz_server!({name:?});\n"),
            ));
        }
    }

    let files = files.into_iter().map(|(name, text)| Change { path: folder.join(name), text });
    let mut changes: Vec<Change> = files.filter(|change| !change.path.exists()).collect();
    changes.extend(local_files(&folder.join("fuzz"), is_thin.then_some(program))?);
    changes.extend(naming_the_package(folder)?);
    let unchanged = before.is_some_and(|before| {
        before.parse::<DocumentMut>().is_ok_and(|before| before.to_string() == manifest.to_string())
    });
    changes.extend((!unchanged).then(|| Change { path, text: manifest.to_string() }));
    let is_due = is_thin && is_out_of_date(&folder.join(HARNESS_FOLDER))?;
    Ok(FuzzPackage { changes, harness: is_due.then_some(&HARNESS_FILES) })
}

/// The note of where `program` is, and the `.gitignore` that covers it.
fn local_files(package: &Path, program: Option<&Path>) -> Result<Vec<Change>, Error> {
    let path = package.join(".gitignore");
    let mut text = existing(&path)?.unwrap_or_else(|| "/target\n/corpus\n/artifacts\n".into());
    let line = format!("/{PROGRAM_NOTE}");
    if program.is_some() && text.lines().all(|it| it != line) {
        text += &format!("{}{line}\n", if text.ends_with('\n') { "" } else { "\n" });
    }
    let note = program
        .map(|it| Change { path: package.join(PROGRAM_NOTE), text: format!("{}\n", it.display()) });
    let all = [Change { path, text }].into_iter().chain(note);
    Ok(all.filter(|it| !holds(&it.path, &it.text)).collect())
}

fn is_out_of_date(folder: &Path) -> Result<bool, Error> {
    // A copy of the whole engine has the mark in its `.gitattributes`.
    let is_marked = ["Cargo.toml", ".gitattributes"].iter().any(|name| {
        let text = fs::read_to_string(folder.join(name)).unwrap_or_default();
        text.lines().next() == HARNESS_MANIFEST.lines().next()
    });
    let is_empty = fs::read_dir(folder).map_or(!folder.exists(), |mut it| it.next().is_none());
    if !is_empty && !is_marked {
        return Err(unusable(folder, "`init` did not write it. Move it, or use --source"));
    }
    Ok(!HARNESS_FILES.iter().all(|(name, text)| holds(&folder.join(name), text)))
}

fn holds(file: &Path, text: &str) -> bool {
    fs::read(file).is_ok_and(|it| it == text.as_bytes())
}
