//! A device with drawn faults, which writes down what it does to each frame.

use trafspec_ir::program::PortId;

use super::Random;
use super::spec::{A, B, C, D, Kind, Spec, Stack, To, Traffic};
use crate::mangle::{self, INSIDE_VXLAN, VXLAN};
use crate::support::{Frame, mend_ipv4, wrap};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Drop,
    BlackHole,
    Duplicate,
    Delay,
    Reorder,
    Misdirect,
    Flood,
    /// The device lowers the TTL and changes the MACs, as a router does.
    Rewrite,
    /// The device changes the source address, as a NAT does.
    Translate,
    Pad,
    Cut,
    Fragment,
    Corrupt,
    GarbleEtherType,
}

const FAULTS: [Fault; 14] = {
    use Fault::*;
    [
        Drop,
        BlackHole,
        Duplicate,
        Delay,
        Reorder,
        Misdirect,
        Flood,
        Rewrite,
        Translate,
        Pad,
        Cut,
        Fragment,
        Corrupt,
        GarbleEtherType,
    ]
};

/// One copy of a frame that the device delivered, in one piece or in several.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub traffic: usize,
    pub step: usize,
    pub index: u64,
    pub port: PortId,
    pub time: u64,
    pub latency: u64,
    pub is_damaged: bool,
    pub is_fragmented: bool,
    pub has_lower_ttl: bool,
    pub is_translated: bool,
    /// Enough of it is left to tell for certain which traffic it is.
    pub is_recognisable: bool,
}

#[derive(Debug)]
pub struct Device {
    /// For each traffic, these are its faults, each with the odds that it strikes a frame.
    faults: Vec<Vec<(Fault, usize)>>,
    /// It sends ARP and the like, and ICMP errors for the frames that it rightly drops.
    is_talkative: bool,
}

impl Device {
    pub fn draw(random: &mut Random, spec: &Spec) -> Self {
        let mut faults = Vec::new();
        for _ in &spec.traffic {
            let count = random.pick(&[0, 0, 1, 1, 2, 2]);
            faults.push((0..count).map(|_| (random.pick(&FAULTS), random.pick(&[1, 3, 6]))).collect());
        }
        Self { faults, is_talkative: random.one_in(2) }
    }

    /// Replaces the frames that were sent with those that arrive. Both they and the deliveries are in order of time.
    pub fn forward(&self, random: &mut Random, spec: &Spec, frames: &mut Vec<Frame>) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        for frame in std::mem::take(frames) {
            let (number, step) = spec.origin(&frame);
            let traffic = &spec.traffic[number];
            let strikes = |&&(fault, odds): &&(Fault, usize)| fault == Fault::BlackHole || random.one_in(odds);
            let faults: Vec<Fault> = self.faults[number].iter().filter(strikes).map(|&(fault, _)| fault).collect();
            let left = frame.departure.start.nanos().0;
            let mut latency = spec.latency;
            if faults.contains(&Fault::Delay) {
                latency += 50_000 + random.below(300_000) as u64;
            }
            if faults.contains(&Fault::Reorder) {
                latency += if traffic.is_flow() { 25_400_000 } else { 2_500_000 };
            }

            let ports = ports(random, spec, &frame, &faults);
            if self.is_talkative && ports.is_empty() && traffic.to == To::None && traffic.stack != Stack::Ipv6 {
                let error = traffic.ip_starts().map(|(outer, _)| mangle::icmp_error(&frame.bytes, outer));
                frames.extend(error.map(|bytes| Frame { bytes, port: A, arrival: left + latency, ..frame.clone() }));
            }
            let mut delivery = Delivery {
                traffic: number,
                step,
                index: frame.departure.index,
                port: A,
                time: 0,
                latency,
                is_damaged: false,
                is_fragmented: false,
                has_lower_ttl: false,
                is_translated: false,
                is_recognisable: true,
            };
            let mut bytes = frame.bytes.clone();
            change_headers(&mut bytes, traffic, &faults, &mut delivery);
            let pieces = damage(random, bytes, spec, &faults, &mut delivery);
            let copies = 1 + u64::from(faults.contains(&Fault::Duplicate));
            for (port, copy) in ports.into_iter().flat_map(|port| (0..copies).map(move |copy| (port, copy))) {
                let time = left + latency + 100 * copy;
                deliveries.push(Delivery { port, time, ..delivery.clone() });
                let piece =
                    |bytes: &Vec<u8>| Frame { bytes: bytes.clone(), port, arrival: time, departure: frame.departure };
                frames.extend(pieces.iter().map(piece));
            }
            if self.is_talkative && random.one_in(4) {
                let mut chatter = mangle::chatter();
                let bytes = chatter.swap_remove(random.below(chatter.len()));
                frames.push(Frame { bytes, port: random.pick(&[A, B, C, D]), arrival: left, ..frame });
            }
        }
        frames.sort_by_key(|frame| frame.arrival);
        deliveries.sort_by_key(|delivery| delivery.time);
        deliveries
    }
}

/// Returns the ports on which a frame comes out. Any fault but a drop lets a frame with `to = none` through.
fn ports(random: &mut Random, spec: &Spec, frame: &Frame, faults: &[Fault]) -> Vec<PortId> {
    let (number, step) = spec.origin(frame);
    if faults.contains(&Fault::Drop) || faults.contains(&Fault::BlackHole) {
        return Vec::new();
    }
    if faults.contains(&Fault::Flood) {
        return [A, B, C, D].into_iter().filter(|&port| port != spec.sender_of(frame)).collect();
    }
    if faults.contains(&Fault::Misdirect) {
        return vec![D];
    }
    match spec.traffic[number].to {
        To::None if !faults.is_empty() => vec![random.pick(&[B, D])],
        To::Any => vec![random.pick(&[B, C])],
        _ => spec.destinations(number, step).to_vec(),
    }
}

/// Makes the changes that leave a frame sound.
fn change_headers(bytes: &mut [u8], traffic: &Traffic, faults: &[Fault], delivery: &mut Delivery) {
    let Some((outer, inner)) = traffic.ip_starts() else { return };
    if faults.contains(&Fault::Rewrite) {
        bytes[..12].copy_from_slice(&[2, 9, 9, 9, 9, 1, 2, 9, 9, 9, 9, 2]);
        if traffic.stack == Stack::Ipv6 {
            bytes[outer + 7] -= 1;
        } else {
            bytes[outer + 8] -= 1;
            mend_ipv4(bytes, outer);
        }
        delivery.has_lower_ttl = true;
    }
    if faults.contains(&Fault::Translate) {
        mangle::translate(bytes, inner);
        mangle::mend_checksums(bytes, outer);
        delivery.is_translated = true;
        delivery.is_recognisable = !traffic.is_known_by_content();
    }
}

/// Applies at most one kind of damage, and any padding. Returns the pieces in which the frame arrives.
fn damage(
    random: &mut Random,
    mut bytes: Vec<u8>,
    spec: &Spec,
    faults: &[Fault],
    delivery: &mut Delivery,
) -> Vec<Vec<u8>> {
    let traffic = &spec.traffic[delivery.traffic];
    let (outer, inner) = traffic.ip_starts().unwrap_or((14, 14));
    let is_ip = traffic.stack != Stack::NotIp;
    let content = if is_ip { mangle::ip_content(&bytes, inner) } else { 14..bytes.len() };
    // Without a signature, a frame that is not IP has only its MACs, and a replay only its addresses.
    let has_own_headers = !delivery.is_translated && (is_ip || traffic.kind == Kind::Signed) && !spec.shares_addresses;
    let has_signature = !traffic.is_known_by_content() && content.len() > 20;

    let kinds = [Fault::Cut, Fault::Fragment, Fault::Corrupt, Fault::GarbleEtherType];
    let kind = faults.iter().copied().find(|fault| kinds.contains(fault) && (is_ip || *fault != Fault::Fragment));
    delivery.is_damaged = kind.is_some();
    match kind {
        Some(Fault::Cut) => {
            let len = 14 + random.below(content.end - 14);
            bytes.truncate(len);
            delivery.is_recognisable &= has_own_headers && len >= content.start + 4;
            return vec![bytes];
        }
        Some(Fault::Fragment) => {
            let is_inside = inner != outer && random.one_in(2);
            let whole = if is_inside { &bytes[INSIDE_VXLAN..] } else { &bytes[..] };
            let first = 8 * (1 + random.below((mangle::ip_content(whole, outer).len() - 1) / 8));
            let mut pieces = mangle::fragment(whole, outer, first);
            // With one identification for all, a lone fragment would spoil the next packet, as it would at a host.
            if traffic.reassembles && traffic.stack == Stack::Ipv6 {
                for piece in &mut pieces {
                    piece[outer + 44..][..4].copy_from_slice(&(delivery.index as u32).to_be_bytes());
                }
            }
            if is_inside {
                pieces = pieces.iter().map(|piece| wrap(piece, 4789, &VXLAN)).collect();
            }
            if random.one_in(3) {
                pieces.reverse();
            }
            // All tunnels share their outer addresses, and the fragments of two streams must not make up one packet.
            if random.one_in(4) && !spec.shares_addresses && traffic.stack != Stack::Tunnel {
                pieces.pop();
                delivery.is_recognisable = false;
            }
            delivery.is_fragmented = true;
            delivery.is_damaged = !traffic.reassembles || pieces.len() < 2;
            return pieces;
        }
        Some(Fault::Corrupt) => {
            let from = if is_ip { mangle::ip_addresses(&bytes, inner) } else { 14 };
            let at = from + random.below(content.end - from);
            let was = bytes[at];
            // A UDP checksum that becomes 0 is no longer checked.
            while bytes[at] == was || bytes[at] == 0 {
                bytes[at] = was ^ 1 << random.below(8);
            }
            let signature_is_whole = has_signature && at < content.end - 14;
            delivery.is_recognisable &= signature_is_whole || (has_own_headers && at >= content.start + 20);
        }
        Some(_) => {
            let garbled: u16 = random.pick(&[0x0801, 0x0806, 0x8100, 0x8847, 0x1234, 0]);
            bytes[outer - 2..outer].copy_from_slice(&garbled.to_be_bytes());
            delivery.is_recognisable &= has_signature;
        }
        None => {}
    }
    if faults.contains(&Fault::Pad) {
        // With neither a signature nor a length, only zeros can be known for padding.
        let filler = if is_ip || has_signature { random.pick(&[0, 0xa5]) } else { 0 };
        bytes.resize(bytes.len() + 1 + random.below(200), filler);
    }
    vec![bytes]
}
