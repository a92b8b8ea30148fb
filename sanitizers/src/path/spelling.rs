//! Paths as text. Inside this crate a path has forward slashes on every system, and an absolute
//! one starts with `/`, `C:/` or `//host/share/`.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    Linux,
    /// As Linux, but names match in any case.
    MacOs,
    Windows,
}

impl Style {
    pub const NATIVE: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };

    pub fn normalize(self, path: &str) -> Cow<'_, str> {
        if self != Self::Windows {
            return path.into();
        }
        let mut path = path.replace('\\', "/");
        if let Some(rest) = ["//?/", "//./", "/??/"].iter().find_map(|mark| path.strip_prefix(mark))
        {
            path = match rest.split_once('/') {
                Some((unc, share)) if unc.eq_ignore_ascii_case("unc") => format!("//{share}"),
                _ if has_drive(rest) => rest.to_owned(),
                _ => format!("//./{rest}"),
            };
        }
        // `/C:/x` is how a URL spells a drive, and `/c/x` is how Git Bash does.
        match path.as_bytes() {
            [b'/', letter, b':', ..] if letter.is_ascii_alphabetic() => path[1..].to_owned().into(),
            [b'/', letter, b'/', ..] if letter.is_ascii_alphabetic() => {
                format!("{}:{}", *letter as char, &path[2..]).into()
            }
            _ => path.into(),
        }
    }

    /// Splits an absolute path into its volume (empty, a drive or a share) and the rest.
    pub fn split_volume(self, path: &str) -> Option<(&str, &str)> {
        if self == Self::Windows {
            if has_drive(path) {
                return Some(path.split_at(2));
            }
            if path.starts_with("//") {
                let end = path.match_indices('/').nth(3).map_or(path.len(), |(index, _)| index);
                return Some(path.split_at(end));
            }
        }
        path.starts_with('/').then_some(("", path))
    }

    /// The name that the system looks up. Windows drops a stream name, and final dots and spaces.
    pub fn effective_name(self, name: &str) -> &str {
        if self != Self::Windows {
            return name;
        }
        match name.split(':').next().unwrap_or(name).trim_end_matches(' ') {
            ".." => "..",
            name => name.trim_end_matches(['.', ' ']),
        }
    }

    /// What is left of `path` below `folder`, if it is inside. Neither ends in a slash.
    pub fn below<'a>(self, path: &'a str, folder: &str) -> Option<&'a str> {
        let (start, rest) = path.split_at_checked(folder.len())?;
        let same =
            start == folder || self != Self::Linux && start.to_lowercase() == folder.to_lowercase();
        (same && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
    }
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// The path that a `file:` URL names.
pub(crate) fn from_file_url(text: &str, style: Style) -> Option<String> {
    let (_, rest) =
        text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    let rest = percent_decode_str(rest).decode_utf8_lossy().replace('\\', "/");
    let Some(located) = rest.strip_prefix("//") else { return Some(rest) };
    let (host, path) = located.split_at(located.find('/').unwrap_or(located.len()));
    Some(match host {
        "" | "localhost" | "127.0.0.1" => path.to_owned(),
        _ if style == Style::Windows && !has_drive(host) => rest.clone(),
        // Servers that only strip the scheme read `file://notes/a.txt` as a relative path.
        _ => located.to_owned(),
    })
}

/// What a server that decodes its input would make of `path`, if that differs.
pub(crate) fn decoded(path: &str) -> Option<String> {
    if path.is_ascii() && !path.contains(['%', '\\']) && !path.contains("....") {
        return None;
    }
    let mut plain = path.to_owned();
    for _ in 0..3 {
        plain = percent_decode_str(&plain).decode_utf8_lossy().into_owned();
    }
    // Stripping `../` once turns `....//` into `../`.
    let plain = plain.replace(['\\', '／', '＼'], "/").replace(['．', '․'], ".");
    let plain = plain.replace('‥', "..").replace("....//", "../");
    (plain != path).then_some(plain)
}

/// What follows the home folder in `~/x`, `$HOME/x` or `%USERPROFILE%\x`.
pub(crate) fn after_home(path: &str) -> Option<&str> {
    if !path.starts_with(['~', '$', '%']) {
        return None;
    }
    ["~", "$HOME", "${HOME}", "%USERPROFILE%", "$env:USERPROFILE"].iter().find_map(|home| {
        let (start, rest) = path.split_at_checked(home.len())?;
        let ends = rest.is_empty() || rest.starts_with(['/', '\\']);
        (ends && start.eq_ignore_ascii_case(home)).then_some(rest)
    })
}
