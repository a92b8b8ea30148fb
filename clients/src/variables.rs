//! The variables that clients fill into an entry: `${NAME}`, `${NAME:-default}`, `${env:NAME}`,
//! `{env:NAME}`, `{file:PATH}` and `$NAME`.

/// The names in `${…}`.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|rest| rest.split([':', '}']).next())
}

/// From this process's environment. What it lacks stays as it is written.
pub fn filled_in(text: &str) -> String {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['$', '{']) {
        filled.push_str(&rest[..start]);
        let (length, value) = reference(&rest[start..]).unwrap_or((1, rest[start..=start].into()));
        filled.push_str(&value);
        rest = &rest[start + length..];
    }
    filled + rest
}

/// The length and the value of the reference that `text` starts with.
fn reference(text: &str) -> Option<(usize, String)> {
    let variable = |name: &str| std::env::var(name).ok();
    if let Some(bare) = text.strip_prefix('$').filter(|rest| !rest.starts_with('{')) {
        let name = bare.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
        return Some((1 + name.len(), variable(name)?));
    }
    let end = text.find('}')?;
    let inside = text[..end].trim_start_matches(['$', '{']);
    let value = match inside.split_once(':') {
        Some(("env", name)) => variable(name)?,
        Some(("file", path)) => {
            let in_home = path.strip_prefix("~/").zip(etcetera::home_dir().ok());
            let path = in_home.map_or(path.into(), |(rest, home)| home.join(rest));
            std::fs::read_to_string(path).ok()?.trim().to_owned()
        }
        _ if !text.starts_with('$') => return None,
        Some((name, default)) => variable(name).or(default.strip_prefix('-').map(Into::into))?,
        None => variable(inside)?,
    };
    Some((end + 1, value))
}
