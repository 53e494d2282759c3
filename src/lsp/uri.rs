//! Between an editor's URIs and paths.

use std::path::{Path, PathBuf};

use gen_lsp_types::Uri;

/// A buffer that is no file, such as `untitled:1`, has its URI for a path.
pub fn to_path(uri: &Uri) -> PathBuf {
    match uri.to_file_path() {
        // The compiler names files by text, so the path must survive becoming text.
        Ok(path) if uri.scheme() == "file" => path.to_string_lossy().into_owned().into(),
        _ => uri.as_str().into(),
    }
}

/// A relative path, which an import of an unsaved buffer has, is taken from the current folder.
pub fn from_path(path: &Path) -> Option<Uri> {
    Uri::from_file_path(std::path::absolute(path).ok()?).ok()
}
