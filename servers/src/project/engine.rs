//! The fuzzing engine's source, as crates that build inside anyone's project.

use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value, value};

use super::files::{Error, parsed};

/// Files of agentsan's workspace, by their paths in it.
pub type Source = &'static [(&'static str, &'static str)];

/// Marks the folder as ours to replace, and keeps it out of a project's diffs and statistics.
pub const MARK: (&str, &str) = (
    ".gitattributes",
    "# `agentsan init` writes this folder, and replaces it whole.\n* linguist-generated linguist-vendored -text\n",
);

pub fn file(source: Source, name: &str) -> &'static str {
    source.iter().find(|(path, _)| *path == name).map_or("", |(_, text)| text)
}

/// Cargo has no nested workspaces, so each manifest is given what it inherited from ours.
pub fn stand_alone(source: Source) -> Result<Vec<(&'static str, String)>, Error> {
    let root = parsed(Path::new("Cargo.toml"), file(source, "Cargo.toml"))?;
    let mut files = vec![(MARK.0, MARK.1.to_owned())];
    for &(path, text) in source.iter().filter(|(path, _)| !path.starts_with("Cargo.")) {
        files.push(match path.ends_with("/Cargo.toml") {
            true => (path, resolved(parsed(Path::new(path), text)?, &root["workspace"])),
            false => (path, text.to_owned()),
        });
    }
    Ok(files)
}

fn resolved(mut manifest: DocumentMut, workspace: &Item) -> String {
    // The tests stay behind, so a project's own `cargo test --workspace` must not look for them.
    manifest.retain(|key, _| !["dev-dependencies", "test"].contains(&key));
    manifest["lib"] = Table::from_iter([("test", false), ("doctest", false)]).into();
    if is_inherited(&manifest["lints"]) {
        manifest.remove("lints");
    }
    for (key, item) in members(&mut manifest["package"]).filter(|(_, item)| is_inherited(item)) {
        *item = workspace["package"][&key].clone();
    }
    for (key, table) in members(manifest.as_item_mut()) {
        let tables = match &*key {
            "dependencies" => vec![table],
            "target" => members(table).map(|(_, it)| &mut it["dependencies"]).collect(),
            _ => Vec::new(),
        };
        for (name, item) in tables.into_iter().flat_map(members).filter(|it| is_inherited(it.1)) {
            *item = value(dependency(&workspace["dependencies"][&name], item));
        }
    }
    manifest.to_string()
}

fn dependency(shared: &Item, own: &Item) -> InlineTable {
    let mut merged = match shared.as_str() {
        Some(version) => InlineTable::from_iter([("version", version)]),
        None => shared.as_inline_table().cloned().unwrap_or_default(),
    };
    if let Some(Value::String(path)) = merged.get_mut("path") {
        *path = toml_edit::Formatted::new(format!("../{}", path.value()));
    }
    let own = own.as_table_like().into_iter().flat_map(TableLike::iter);
    for (key, setting) in own.filter_map(|(key, item)| Some((key, item.as_value()?))) {
        match (merged.get_mut(key), setting) {
            (Some(Value::Array(features)), Value::Array(more)) => features.extend(more.clone()),
            _ if key == "workspace" => {}
            _ => drop(merged.insert(key, setting.clone())),
        }
    }
    merged.fmt();
    merged
}

fn is_inherited(item: &Item) -> bool {
    item.get("workspace").is_some()
}

fn members(table: &mut Item) -> impl Iterator<Item = (String, &mut Item)> {
    let members = table.as_table_like_mut().into_iter().flat_map(TableLike::iter_mut);
    members.map(|(key, item)| (key.get().to_owned(), item))
}
