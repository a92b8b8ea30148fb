//! Packs texts into archives, whatever their names.

use std::io::{Cursor, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

pub fn zipped(parts: Vec<(String, String)>) -> Vec<u8> {
    let write = || {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, text) in parts {
            archive.start_file(name, SimpleFileOptions::default())?;
            archive.write_all(text.as_bytes())?;
        }
        archive.finish()
    };
    write().expect("memory takes any write").into_inner()
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(bytes).and_then(|()| packer.finish()).expect("memory takes any write")
}

pub fn tarred((name, text): (String, String)) -> Vec<u8> {
    let (mut header, mut archive) = (tar::Header::new_ustar(), tar::Builder::new(Vec::new()));
    // The library refuses to write a name that climbs.
    header.as_old_mut().name.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    header.set_size(text.len() as u64);
    header.set_mode(0o644);
    header.set_cksum();
    let written = archive.append(&header, text.as_bytes()).and_then(|()| archive.into_inner());
    written.expect("memory takes any write")
}
