//! Says what a file is when it is no pcap or pcapng capture.

const OTHER_CAPTURES: &[(&[u8], &str)] = &[
    (b"snoop\0\0\0", "Sun snoop"),
    (b"GMBU", "Microsoft Network Monitor"),
    (b"RTSS", "Microsoft Network Monitor"),
    (b"XCP\0", "NetXray or Sniffer"),
    (b"TRSNIFF data", "Sniffer"),
    (b"\x7fver", "OmniPeek"),
    (b"iptrace ", "AIX iptrace"),
    (b"btsnoop\0", "btsnoop"),
    (b"ObserverPktB", "Observer"),
    (b"\x05VNF", "Visual Networks"),
    (b"\xaa\xaa\xaa\xaa", "5View"),
    (b"\0\0\0\x01\0\0\0\0\0\x07\xd0\0", "HP-UX nettl"),
    (b"TR\0\x64\0\0\0\0", "HP-UX nettl"),
];

const PACKED: &[(&[u8], &str)] = &[
    (b"BZh", "compressed with bzip2; try `bzcat FILE | rocemon replay -`"),
    (b"\x04\x22\x4d\x18", "compressed with lz4; try `lz4cat FILE | rocemon replay -`"),
    (b"PK\x03\x04", "a zip archive; unpack the captures first"),
    (b"7z\xbc\xaf", "a 7-Zip archive; unpack the captures first"),
    (b"\x1f\x8b", "compressed twice; try `zcat FILE | rocemon replay -`"),
];

/// `start` is the first bytes, after any decompression.
pub fn describe(start: &[u8]) -> String {
    let look_up = |table: &[(&[u8], &'static str)]| {
        table.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, name)| *name)
    };
    if start.is_empty() {
        "it is empty; did the capture program fail to start?".to_owned()
    } else if let Some(format) = look_up(OTHER_CAPTURES).or_else(|| is_erf(start).then_some("raw ERF")) {
        format!("this is a {format} capture; convert it with `editcap -F pcapng IN OUT`")
    } else if let Some(what) = look_up(PACKED) {
        format!("this is {what}")
    } else if start.get(257..262) == Some(b"ustar") {
        "this is a tar archive; unpack the captures first".to_owned()
    } else if is_text(start) {
        "this is text, not a pcap or pcapng capture; tcpdump writes one with `-w FILE` or `-w -`".to_owned()
    } else {
        let bytes: Vec<String> = start.iter().take(4).map(|byte| format!("{byte:02x}")).collect();
        format!(
            "not a pcap or pcapng capture (it starts with {}); if Wireshark opens it, convert it with \
             `editcap -F pcapng IN OUT`",
            bytes.join(" ")
        )
    }
}

/// ERF has no magic number: look for a time in this century, and the record type of Ethernet or InfiniBand.
fn is_erf(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, _, _, _, 0x38..=0xf4, 2 | 21 | 0x82 | 0x95, _, 0..=0x27, ..])
}

fn is_text(start: &[u8]) -> bool {
    let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    is_utf16 || start.iter().take(256).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}
