//! Bytes on a link: layouts, checksums, dissection and capture files.
