//! Keeps setuptools from taking the fuzz package for the project's code.

use std::path::Path;

use toml_edit::{Array, Item, Table, value};

use super::files::{Change, Error, existing, parsed, with_line_ends_of};

/// With no list of its own, setuptools packages the one folder or module that it finds at the top,
/// and `fuzz/` would be another. This names the one that it finds today.
pub fn naming_the_package(folder: &Path) -> Result<Option<Change>, Error> {
    let path = folder.join("pyproject.toml");
    let Some(text) = existing(&path)? else { return Ok(None) };
    let mut manifest = parsed(&path, &text)?;
    let at = |keys: &[&str]| keys.iter().try_fold(manifest.as_item(), |it, key| it.get(key));
    let backend = at(&["build-system", "build-backend"]).and_then(Item::as_str);
    let is_listed = ["packages", "py-modules", "package-dir"]
        .iter()
        .any(|key| at(&["tool", "setuptools", key]).is_some());
    let searches_the_top = backend.is_none_or(|it| it.starts_with("setuptools"))
        && !is_listed
        && !["src", "setup.py", "setup.cfg"].iter().any(|it| folder.join(it).exists());
    let scripts = at(&["project", "scripts"]).and_then(Item::as_table_like);
    let function = scripts.and_then(|it| it.iter().find_map(|(_, function)| function.as_str()));
    let module = function.filter(|_| searches_the_top).and_then(|it| it.split([':', '.']).next());
    let (keys, names): (&[&str], _) = match module.map(str::to_owned) {
        Some(it) if folder.join(&it).is_dir() => {
            (&["packages", "find", "include"], vec![format!("{it}.*"), it])
        }
        Some(it) if folder.join(format!("{it}.py")).is_file() => (&["py-modules"], vec![it]),
        _ => return Ok(None),
    };
    let mut item = manifest.as_item_mut();
    for key in ["tool", "setuptools"].iter().chain(keys) {
        if item.is_none() {
            let mut table = Table::new();
            table.set_implicit(true);
            *item = Item::Table(table);
        }
        let Some(table) = item.as_table_like_mut() else { return Ok(None) };
        item = table.entry(key).or_insert(Item::None);
    }
    *item = value(Array::from_iter(names));
    Ok(Some(Change { path, text: with_line_ends_of(&text, &manifest.to_string()) }))
}
