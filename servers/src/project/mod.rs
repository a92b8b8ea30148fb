//! Sets a user's project up for fuzzing: `agentsan.toml`, and a cargo-fuzz package beside it.

mod detect;
mod engine;
mod files;

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

pub use detect::servers_in;
pub use engine::Source;
pub use files::Error;
use files::{existing, parsed, unusable};

/// A file to write. What it held before is all still in it.
pub struct Change {
    pub path: PathBuf,
    pub text: String,
}

/// Adds a `[server.NAME]` for each name and command to the config at `path`.
pub fn add_servers(path: &Path, servers: &[(String, Vec<String>)]) -> Result<Change, Error> {
    let mut text = existing(path)?.unwrap_or_else(|| include_str!("agentsan.toml").to_owned());
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    for (name, command) in servers {
        check_name(name)?;
        text += &format!("\n[server.{name}]\ncommand = {}\n", Array::from_iter(command))
            .replace('\n', line_end);
    }
    parsed(path, &text)?;
    Ok(Change { path: path.to_owned(), text })
}

/// Where a project has its copy of the engine.
pub const ENGINE_FOLDER: &str = "fuzz/agentsan";
const COPIED_HARNESS: &str = "agentsan/harness";

pub struct FuzzPackage {
    pub changes: Vec<Change>,
    /// All that [`ENGINE_FOLDER`] is to hold, by its paths there, unless it does or is not used.
    pub engine: Option<Vec<(&'static str, String)>>,
}

/// Whatever `folder` still lacks for `cargo fuzz run NAME` to work for each of `names`. The package
/// depends on a copy of `source`, unless it is given the `harness` of a checkout, or has one.
pub fn fuzz_package(
    folder: &Path,
    names: &[&str],
    source: Source,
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
    let is_gone = path_in(dependency).is_some_and(|it| !folder.join("fuzz").join(it).exists());
    if harness.is_some() || dependency.is_none() || is_gone {
        let harness = harness.unwrap_or(Path::new(COPIED_HARNESS)).to_string_lossy();
        *dependency = value(InlineTable::from_iter([("path", &*harness)]));
    }
    let engine = match path_in(dependency).as_deref() {
        Some(COPIED_HARNESS) => renewed_engine(&folder.join(ENGINE_FOLDER), source)?,
        _ => None,
    };
    dependencies.entry("libfuzzer-sys").or_insert(value("0.4.13"));

    let mut files = vec![
        ("fuzz/.gitignore".to_owned(), "/target\n/corpus\n/artifacts\n".to_owned()),
        ("Cargo.toml".to_owned(), include_str!("root-manifest.toml").to_owned()),
        // The versions that the harness was tested with.
        ("fuzz/Cargo.lock".to_owned(), engine::file(source, "Cargo.lock").to_owned()),
    ];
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
    let unchanged = before.is_some_and(|before| {
        before.parse::<DocumentMut>().is_ok_and(|before| before.to_string() == manifest.to_string())
    });
    changes.extend((!unchanged).then(|| Change { path, text: manifest.to_string() }));
    Ok(FuzzPackage { changes, engine })
}

fn renewed_engine(
    folder: &Path,
    source: Source,
) -> Result<Option<Vec<(&'static str, String)>>, Error> {
    let files = engine::stand_alone(source)?;
    let holds =
        |name: &str, text: &str| fs::read(folder.join(name)).is_ok_and(|it| it == text.as_bytes());
    let is_empty = fs::read_dir(folder).map_or(!folder.exists(), |mut it| it.next().is_none());
    if !is_empty && !holds(engine::MARK.0, engine::MARK.1) {
        return Err(unusable(folder, "`init` did not write it. Move it, or use --source"));
    }
    Ok((!files.iter().all(|(name, text)| holds(name, text))).then_some(files))
}

fn check_name(name: &str) -> Result<(), Error> {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_plain { Ok(()) } else { Err(Error::Name(name.to_owned())) }
}
