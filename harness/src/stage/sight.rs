//! What a server would see of the host, asked before any sandbox starts.

use std::path::Path;

use super::Stage;

impl Stage {
    pub fn shows(&self, path: &Path) -> bool {
        self.view.shows(path)
    }
}
