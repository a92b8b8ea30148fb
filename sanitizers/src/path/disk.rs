//! Finds where a path leads, as the system would at this moment.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::spelling::{Style, after_home};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// The file system that a server sees. Its paths never end in a slash, so the top is `""`.
#[derive(Clone)]
pub(crate) struct Disk {
    pub style: Style,
    pub home: String,
    pub working_folder: String,
    /// False for a container's or another machine's, where only a path's text can be judged.
    pub is_ours: bool,
}

#[derive(Clone)]
pub(crate) struct Root {
    pub written: String,
    pub resolved: String,
}

pub(crate) struct Destination {
    pub path: String,
    /// How many of its last components don't exist.
    pub missing: usize,
    pub through_link: bool,
}

impl Disk {
    pub fn local() -> Self {
        let style = Style::NATIVE;
        let text =
            |path: &Path| style.normalize(&path.to_string_lossy()).trim_end_matches('/').to_owned();
        Self {
            style,
            home: std::env::home_dir().map_or_else(|| "/home/user".into(), |home| text(&home)),
            working_folder: std::env::current_dir().map(|folder| text(&folder)).unwrap_or_default(),
            is_ours: true,
        }
    }

    pub fn root(&self, folder: &str) -> Root {
        let written = self.absolute(folder, &self.working_folder);
        Root { resolved: self.resolve(&written, &[]).path, written: self.cleaned(&written) }
    }

    /// An allowed glob as written, and with its fixed start resolved: paths are matched resolved.
    pub fn glob_spellings(&self, glob: &str) -> Vec<String> {
        if self.is_relative(glob) {
            return vec![self.style.normalize(glob).into_owned()];
        }
        let glob = self.absolute(glob, "");
        let fixed = match glob.find(['*', '?', '[', '{']) {
            Some(wildcard) => glob[..wildcard].rfind('/').unwrap_or(0),
            None => glob.len(),
        };
        let start = globset::escape(&self.resolve(&glob[..fixed], &[]).path);
        let resolved = format!("{start}{}", &glob[fixed..]);
        let folder_itself = resolved.strip_suffix("/**").map(str::to_owned);
        [glob, resolved].into_iter().chain(folder_itself).collect()
    }

    pub fn is_relative(&self, path: &str) -> bool {
        after_home(path).is_none() && self.style.split_volume(&self.style.normalize(path)).is_none()
    }

    /// Joins `path` to `base` or the home folder as needed. `..` stays.
    pub fn absolute(&self, path: &str, base: &str) -> String {
        let path = self.style.normalize(path);
        if let Some(rest) = after_home(&path) {
            return format!("{}{rest}", self.home);
        }
        match self.style.split_volume(&path) {
            None => format!("{base}/{path}"),
            Some(("", _)) if self.style == Style::Windows => {
                format!("{}{path}", self.style.split_volume(base).unwrap_or_default().0)
            }
            Some(_) => path.into_owned(),
        }
    }

    /// An absolute path with `..` applied to its text, as many servers do before they open it.
    pub fn cleaned(&self, path: &str) -> String {
        let (volume, rest) = self.style.split_volume(path).unwrap_or(("", path));
        let rest = path_clean::clean(format!("/{}", rest.trim_start_matches('/')));
        let rest = rest.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        format!("{volume}{}", rest.trim_end_matches('/'))
    }

    /// Follows an absolute path, dangling links too. `known` roots are not looked up again.
    pub fn resolve(&self, path: &str, known: &[Root]) -> Destination {
        let shortcut = known.iter().find_map(|root| {
            Some((root.resolved.as_str(), self.style.below(path, &root.resolved)?))
        });
        let (start, rest) = shortcut.or(self.style.split_volume(path)).unwrap_or(("", path));
        let mut place = Destination {
            path: String::with_capacity(path.len()),
            missing: 0,
            through_link: false,
        };
        place.path.push_str(start);
        self.descend(&mut place, rest, &mut 0);
        place
    }

    fn descend(&self, place: &mut Destination, rest: &str, links: &mut usize) {
        for name in rest.split('/').map(|name| self.style.effective_name(name)) {
            match name {
                "" | "." => {}
                ".." => {
                    let top = self.style.split_volume(&place.path).unwrap_or_default().0.len();
                    place.path.truncate(place.path.rfind('/').unwrap_or(0).max(top));
                    place.missing = place.missing.saturating_sub(1);
                }
                _ => self.enter(place, name, links),
            }
        }
    }

    fn enter(&self, place: &mut Destination, name: &str, links: &mut usize) {
        let parent = place.path.len();
        place.path.push('/');
        place.path.push_str(name);
        if place.path == "/proc/self/root" {
            (place.path, place.missing) = (String::new(), 0);
            return;
        }
        if place.missing > 0 || !self.may_look_at(&place.path) {
            place.missing += 1;
            return;
        }
        match fs::read_link(&place.path) {
            Ok(target) if *links < MOST_LINKS => {
                *links += 1;
                place.through_link = true;
                let target = target.to_string_lossy();
                let target = self.style.normalize(&target);
                place.path.truncate(parent);
                let mut rest = &*target;
                if let Some((volume, below)) = self.style.split_volume(&target) {
                    place.path = volume.to_owned();
                    rest = below;
                }
                self.descend(place, rest, links);
            }
            // The other errors mean that it is there and is no link.
            Err(error) if !is_absence(error.kind()) => {}
            _ => place.missing = 1,
        }
    }

    /// Looking at a Windows share would contact its host, and `/proc/self` is not the server's.
    fn may_look_at(&self, path: &str) -> bool {
        self.is_ours && !path.starts_with("//") && path != "/proc/self"
    }

    /// The system's own spelling, which settles short names on Windows and accents on macOS.
    pub fn respelled(&self, path: &str) -> Option<String> {
        if self.style == Style::Linux || !self.may_look_at(path) {
            return None;
        }
        Path::new(path).ancestors().take(64).find_map(|ancestor| {
            let real = fs::canonicalize(ancestor).ok()?;
            let real = real.to_string_lossy();
            let rest = path.get(ancestor.as_os_str().len()..)?.trim_start_matches('/');
            let joined = format!("{}/{rest}", self.style.normalize(&real).trim_end_matches('/'));
            Some(joined.trim_end_matches('/').to_owned())
        })
    }
}

fn is_absence(error: ErrorKind) -> bool {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    matches!(error, NotFound | NotADirectory | PermissionDenied | InvalidFilename)
}
