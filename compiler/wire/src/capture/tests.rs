//! The reader, on files that are put together here byte by byte.

use std::io::{self, Cursor, Read, Write};

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TIME: u64 = 1_573_830_016_444_223_380;

/// A file so far, and where each of its records ends.
struct File {
    order: ByteOrder,
    bytes: Vec<u8>,
    /// With the number of packets up to there.
    ends: Vec<(usize, usize)>,
}

impl File {
    fn number(&self, value: u64, len: usize) -> Vec<u8> {
        match self.order {
            ByteOrder::Little => value.to_le_bytes()[..len].to_vec(),
            ByteOrder::Big => value.to_be_bytes()[8 - len..].to_vec(),
        }
    }

    fn fields(&self, fields: &[(u64, usize)]) -> Vec<u8> {
        fields.iter().flat_map(|&(value, len)| self.number(value, len)).collect()
    }

    fn add(&mut self, parts: &[&[u8]], is_packet: bool) -> &mut Self {
        self.bytes.extend(parts.concat());
        self.ends.push((self.bytes.len(), self.ends.last().map_or(0, |end| end.1) + usize::from(is_packet)));
        self
    }

    fn pcap(order: ByteOrder, magic: u64, link: u64, frames: &[&[u8]]) -> Self {
        let mut file = Self { order, bytes: Vec::new(), ends: Vec::new() };
        file.add(&[&file.fields(&[(magic, 4), (2, 2), (4, 2), (0, 8), (0, 4), (link, 4)])], false);
        for frame in frames {
            let (len, extra) = (frame.len() as u64, if magic == 0xa1b2_cd34 { 8 } else { 0 });
            file.add(&[&file.fields(&[(0xffff_fff0, 4), (7, 4), (len, 4), (len, 4), (0, extra)]), frame], true);
        }
        file
    }

    fn pcapng(order: ByteOrder) -> Self {
        let mut file = Self { order, bytes: Vec::new(), ends: Vec::new() };
        file.section(order);
        file
    }

    fn block(&mut self, kind: u64, fields: &[(u64, usize)], data: &[u8], options: &[(u64, &[u8])]) -> &mut Self {
        let mut body = [&self.fields(fields), data].concat();
        for (code, value) in options {
            body.resize(body.len().next_multiple_of(4), 0);
            body.extend([&self.fields(&[(*code, 2), (value.len() as u64, 2)]), *value].concat());
        }
        body.resize(body.len().next_multiple_of(4), 0);
        let len = self.number(body.len() as u64 + 12, 4);
        self.add(&[&self.number(kind, 4), &len, &body, &len], [2, 3, 6].contains(&kind))
    }

    fn section(&mut self, order: ByteOrder) -> &mut Self {
        self.order = order;
        self.block(0x0a0d_0d0a, &[(0x1a2b_3c4d, 4), (1, 2), (0, 2), (u64::MAX, 8)], &[], &[])
    }

    fn interface(&mut self, link: u64, options: &[(u64, &[u8])]) -> &mut Self {
        self.block(1, &[(link, 2), (0, 2), (0, 4)], &[], options)
    }

    fn packet(&mut self, interface: u64, time: u64, frame: &[u8], options: &[(u64, &[u8])]) -> &mut Self {
        let len = frame.len() as u64;
        self.block(6, &[(interface, 4), (time >> 32, 4), (time, 4), (len, 4), (len, 4)], frame, options)
    }
}

fn every_kind_of_block() -> File {
    let mut file = File::pcapng(ByteOrder::Little);
    file.interface(1, &[(2, b"eth0\0"), (9, &[9])]);
    file.packet(0, TIME, &[1; 61], &[(2, &2u32.to_le_bytes()), (4, &3u64.to_le_bytes())]);
    file.block(0xbad, &[], &[9; 10], &[]).block(3, &[(5, 4)], &[2; 5], &[]);
    file.section(ByteOrder::Big).interface(101, &[]).interface(1, &[(14, &(-10i64).to_be_bytes())]);
    file.block(2, &[(1, 2), (4, 2), (0, 4), (1, 4), (2, 4), (9, 4)], &[3; 2], &[]);
    file.block(5, &[(1, 4), (0, 8)], &[], &[(5, &6u64.to_be_bytes()), (7, &1u64.to_be_bytes())]);
    file
}

fn samples() -> Vec<File> {
    let magics = [0xa1b2_c3d4, 0xa1b2_3c4d, 0xa1b2_cd34].into_iter();
    let pcaps = magics.flat_map(|magic| ByteOrder::BOTH.map(|order| File::pcap(order, magic, 1, &[&[1; 61], &[2; 3]])));
    pcaps.chain([every_kind_of_block()]).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn lz4(bytes: &[u8]) -> Vec<u8> {
    let with_checksum = lz4_flex::frame::FrameInfo::new().content_checksum(true);
    let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(with_checksum, Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

type Compressor = fn(&[u8]) -> Vec<u8>;
const COMPRESSORS: [Compressor; 3] = [gzip, zstd, lz4];

type Packets = Vec<(Option<i128>, u32, Vec<u8>)>;

fn read_from(input: impl Read + Send + 'static) -> Result<(Packets, Reader), ReadError> {
    let (mut reader, mut packets) = (Reader::new(input)?, Vec::new());
    while let Some(record) = reader.next_record()? {
        assert!(record.ethernet(&mut Vec::new()).is_none_or(|frame| frame.bytes.len() <= frame.len));
        packets.push((record.time.map(|time| time.0), record.interface, record.bytes.to_vec()));
    }
    Ok((packets, reader))
}

fn read(bytes: &[u8]) -> Result<(Packets, Reader), ReadError> {
    read_from(Cursor::new(bytes.to_vec()))
}

#[test]
fn sections_keep_their_own_order_and_interfaces() {
    let file = every_kind_of_block();
    let (packets, reader) = read(&file.bytes).unwrap();
    let expected = [(Some(TIME.into()), 0, vec![1; 61]), (None, 0, vec![2; 5]), (Some(-9_999_999_000), 2, vec![3; 2])];
    assert_eq!(packets, expected);
    assert_eq!((reader.sections(), reader.dropped(), reader.byte_orders().count()), (2, 3 + 7, 2));
    assert_eq!(reader.interfaces()[0].name.as_deref(), Some("eth0"));
    let mut reader = Reader::new(Cursor::new(file.bytes)).unwrap();
    assert_eq!(reader.next_record().unwrap().unwrap().direction, Some(Direction::Outbound));
}

#[test]
fn every_resolution_is_exact_to_the_nanosecond() {
    let cases = [(0, 3, 3_000_000_000, 1_000_000_000), (12, 1_999_999, 1_999, 1), (0x8a, 1025, 1_000_976_562, 976_563)];
    for (power, units, nanos, step) in cases.into_iter().chain([(0xa0, u64::MAX, (1_000_000_000 << 32) - 1, 1)]) {
        let mut file = File::pcapng(ByteOrder::Big);
        let (packets, reader) = read(&file.interface(1, &[(9, &[power])]).packet(0, units, &[], &[]).bytes).unwrap();
        assert_eq!((packets[0].0, reader.interfaces()[0].resolution.nanos()), (Some(nanos), step));
    }
    let (packets, _) = read(&samples()[0].bytes).unwrap();
    assert_eq!(packets[0].0, Some(4_294_967_280_000_007_000), "pcap's seconds go on past 2038");
}

#[test]
fn every_truncation_gives_the_whole_packets_and_says_where_it_fell() {
    for file in samples() {
        let (all, _) = read(&file.bytes).unwrap();
        for len in 0..=file.bytes.len() {
            let result = read(&file.bytes[..len]);
            let Some(&(end, count)) = file.ends.iter().rfind(|end| end.0 <= len) else {
                assert!(result.is_err());
                continue;
            };
            let (packets, reader) = result.unwrap();
            assert_eq!((&packets[..], reader.cut_short()), (&all[..count], (end < len).then_some(end as u64)));
        }
    }
}

#[test]
fn compressed_data_that_ends_early_never_passes_for_whole() {
    for (file, compress) in samples().iter().flat_map(|file| COMPRESSORS.map(|compress| (file, compress))) {
        let all = read(&file.bytes).unwrap().0;
        let packed = compress(&file.bytes);
        for (packets, reader) in (0..packed.len()).filter_map(|len| read(&packed[..len]).ok()) {
            assert!(all.starts_with(&packets) && reader.cut_short().is_some());
        }
        assert_eq!(read(&packed[..packed.len() - 1]).unwrap().0, all);
    }
}

#[test]
fn short_reads_and_joined_compressed_files_change_nothing() {
    struct Trickle(Cursor<Vec<u8>>, u64);
    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.1 += 1;
            if self.1 % 3 == 1 { Err(io::ErrorKind::Interrupted.into()) } else { self.0.read(&mut buffer[..1]) }
        }
    }
    for File { bytes, .. } in samples() {
        let joined = COMPRESSORS.map(|compress| [compress(&bytes[..50]), compress(&bytes[50..])].concat());
        for form in joined.into_iter().chain([bytes.clone()]) {
            let (packets, reader) = read_from(Trickle(Cursor::new(form), 0)).unwrap();
            assert_eq!((packets, reader.cut_short()), (read(&bytes).unwrap().0, None));
        }
    }
}

#[test]
fn records_may_be_larger_than_the_window() {
    let (mut file, frame) = (File::pcapng(ByteOrder::Little), vec![5; MAX_PACKET]);
    file.interface(1, &[]).block(10, &[], &vec![0; 3 << 20], &[]).packet(0, 0, &frame, &[]);
    assert!(read(&file.bytes).unwrap().0 == [(Some(0), 0, frame)]);
}

#[test]
fn errors_name_the_cause_and_the_offset() {
    let spoiled = |mut bytes: Vec<u8>, at: usize| {
        bytes[at] ^= 0x40;
        bytes
    };
    let packed = gzip(&samples()[0].bytes);
    let cases = [
        (Vec::new(), "is empty, at byte 0"),
        (b"\xfd7zXZ\0".to_vec(), "but xz data, at byte 0"),
        (gzip(&zstd(b"twice")), "but zstd data within compressed data"),
        (spoiled(zstd(&samples()[0].bytes), 30), "the zstd data is damaged"),
        (spoiled(lz4(&samples()[0].bytes), 6), "the lz4 data is damaged"),
        (b"12:00:01 IP 10.0.0.1 > 10.0.0.2\n".to_vec(), "but text, at byte 0"),
        (gzip(b"\0\x01"), "starts with [00, 01], at byte 0 of the decompressed data"),
        (spoiled(packed.clone(), packed.len() - 6), "the gzip data is damaged"),
        (spoiled(samples().remove(0).bytes, 35), "claims 1073741885 bytes, and the limit is 1048576, at byte 24"),
        (spoiled(every_kind_of_block().bytes, 24), "the length 28 and ends with the length 92, at byte 0"),
        (File::pcapng(ByteOrder::Big).packet(0, 0, &[], &[]).bytes.clone(), "has not described, at byte 28"),
        (File::pcapng(ByteOrder::Big).block(6, &[], &[], &[]).bytes.clone(), "claims 12 bytes"),
        (File::pcapng(ByteOrder::Big).interface(1, &[(9, &[99])]).bytes.clone(), "1e-99"),
    ];
    for (bytes, words) in cases {
        let message = read(&bytes).err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
}

fn record(link: u16, bytes: &[u8], original_len: usize, fcs_len: Option<u8>) -> Record<'_> {
    let (link, original_len) = (LinkType(link), original_len as u32);
    Record { time: None, link, interface: 0, direction: None, bytes, original_len, fcs_len, is_marked_damaged: false }
}

#[test]
fn an_fcs_is_removed_if_declared_or_right() {
    let (good, bad) = ([&[7; 60][..], &checksum::fcs(&[7; 60])].concat(), [7; 64]);
    let seen = |bytes, declared| {
        let (record, mut scratch) = (record(1, bytes, 64, declared), Vec::new());
        let frame = record.ethernet(&mut scratch).unwrap();
        (frame.bytes.len(), frame.len, frame.had_fcs, frame.bad_fcs)
    };
    assert_eq!(seen(&good, None), (60, 60, true, false));
    assert_eq!(seen(&good, Some(4)), (60, 60, true, false));
    assert_eq!(seen(&good, Some(0)), (64, 64, false, false));
    assert_eq!(seen(&bad, None), (64, 64, false, false));
    assert_eq!(seen(&bad, Some(4)), (60, 60, true, true));
    assert_eq!(seen(&good[..62], Some(4)), (60, 60, false, false));
    assert_eq!(seen(&good[..40], Some(4)), (40, 60, false, false));

    let in_pcap = File::pcap(ByteOrder::Big, 0xa1b2_c3d4, 0x2400_0001, &[]).bytes;
    let in_pcapng = [4, 32].map(|len| File::pcapng(ByteOrder::Big).interface(1, &[(13, &[len])]).bytes.clone());
    for bytes in in_pcapng.into_iter().chain([in_pcap]) {
        assert_eq!(read(&bytes).unwrap().1.interfaces()[0].fcs_len, Some(4));
    }
}

#[test]
fn a_frame_that_the_card_marked_as_damaged_has_a_bad_fcs() {
    for (flags, is_bad) in [(1u32, false), (1 << 24, true), (1 << 31, true)] {
        let mut file = File::pcapng(ByteOrder::Little);
        file.interface(1, &[]).packet(0, TIME, &[7; 60], &[(2, &flags.to_le_bytes())]);
        let mut reader = Reader::new(Cursor::new(file.bytes)).unwrap();
        let record = reader.next_record().unwrap().unwrap();
        assert_eq!(record.ethernet(&mut Vec::new()).unwrap().bad_fcs, is_bad, "{flags:#x}");
    }
}

#[test]
fn other_links_get_a_header_of_the_right_type() {
    let cooked =
        |device: u16, protocol: u16| [&[0, 4][..], &device.to_be_bytes(), &[0; 10], &protocol.to_be_bytes()].concat();
    let cases = [
        (0, vec![30, 0, 0, 0], Some(0x86dd)),
        (108, vec![0, 0, 0, 2], Some(0x0800)),
        (0, vec![7, 0, 0, 0], None),
        (101, vec![], Some(0x86dd)),
        (113, cooked(1, 0x0806), Some(0x0806)),
        (113, cooked(1, 4), Some(40)),
        (113, cooked(824, 0x0800), None),
        (276, [&[0x88, 0x47][..], &[0; 18]].concat(), Some(0x8847)),
        (253, vec![], None),
    ];
    for (link, header, ether_type) in cases {
        let bytes = [&header[..], &[0x60, 1]].concat();
        let record = record(link, &bytes, header.len() + 40, None);
        let made = record.ethernet(&mut vec![9]).map(|frame| (frame.bytes.to_vec(), frame.len, frame.made_header));
        let expected = ether_type.map(|number: u16| [&[0; 12][..], &number.to_be_bytes(), &[0x60, 1]].concat());
        assert_eq!(made, expected.map(|bytes| (bytes, 54, true)), "{link}");
    }
    assert_eq!(LinkType(113).direction(&cooked(1, 4)), Some(Direction::Outbound));
}

fn written(mut encoder: impl Encoder, frames: &[(u64, Vec<u8>)]) -> Vec<u8> {
    for (nanos, frame) in frames {
        encoder.push(0, *nanos, frame.len(), 0)[..frame.len()].copy_from_slice(frame);
    }
    let mut bytes = Vec::new();
    encoder.drain(&mut bytes).unwrap();
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn a_spoiled_file_never_panics(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6)) {
        for File { mut bytes, .. } in samples() {
            for (at, value) in &changes {
                *at.get_mut(&mut bytes) = *value;
            }
            match read(&bytes) {
                Ok((_, reader)) => prop_assert!(reader.cut_short().is_some() || reader.offset() == bytes.len() as u64),
                Err(error) => prop_assert!(error.offset < bytes.len() as u64),
            }
        }
    }

    #[test]
    fn what_is_written_is_read_to_the_nanosecond(
        frames in prop::collection::vec((TIME..2 * TIME, prop::collection::vec(any::<u8>(), 60..90)), 0..5),
        fcs in prop::sample::select(&[Fcs::Omitted, Fcs::Included][..]),
    ) {
        let interface = Interface { name: "a", mac: crate::MacAddr([2; 6]), bits_per_second: 1 };
        let pcapng = written(PcapngEncoder::new([interface], fcs).unwrap(), &frames);
        for bytes in [pcapng, written(PcapEncoder::new(fcs).unwrap(), &frames)] {
            let mut reader = Reader::new(Cursor::new(bytes)).unwrap();
            for (nanos, frame) in &frames {
                let (record, mut scratch) = (reader.next_record().unwrap().unwrap(), Vec::new());
                prop_assert_eq!(record.time, Some(Timestamp((*nanos).into())));
                prop_assert_eq!(record.ethernet(&mut scratch).unwrap().bytes, frame);
            }
            prop_assert!(reader.next_record().unwrap().is_none());
        }
    }
}
