//! Before a trial's traffic: the controller gets the config, and its ports find their gateways.

use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_targets::export::otg::{Gateway, PAYLOAD_MODEL};
use trafspec_wire::MacAddr;

use super::controller::{Controller, Neighbour};

const NEIGHBOUR_POLL: Duration = Duration::from_millis(100);

/// A controller of an older model would refuse a `payload`, or send zeros in its place.
pub(super) fn check_payload_support(controller: &Controller, stop: &AtomicBool) -> Result<(), Problem> {
    match controller.model_version(stop) {
        Some((major, minor)) if (major, minor) < PAYLOAD_MODEL => {
            let (needed_major, needed_minor) = PAYLOAD_MODEL;
            let message = format!(
                "a `payload` needs OTG model {needed_major}.{needed_minor}, and the controller has {major}.{minor}"
            );
            Err(Problem::error(message).help("upgrade the controller, or leave `payload` out"))
        }
        _ => Ok(()),
    }
}

fn resolves(neighbour: &Neighbour, gateway: &Gateway) -> bool {
    let mac = neighbour.link_layer_address.as_deref().and_then(|text| text.parse::<MacAddr>().ok());
    let has_mac = mac.is_some_and(|mac| mac.to_bits() != 0);
    has_mac && neighbour.ethernet_name == gateway.ethernet && neighbour.address == gateway.address
}

/// Frames that left before their gateway is known would be lost, and the device would be blamed.
pub(super) fn await_gateways(
    controller: &Controller,
    trial: &Trial,
    mut missing: Vec<Gateway>,
    patience: Duration,
    stop: &AtomicBool,
) -> Result<(), Problem> {
    let began = Instant::now();
    loop {
        for (choice, is_ipv4) in [("ipv4_neighbors", true), ("ipv6_neighbors", false)] {
            if missing.iter().any(|gateway| gateway.address.is_ipv4() == is_ipv4) {
                let neighbours = controller.neighbours(choice, stop)?;
                missing.retain(|gateway| !neighbours.iter().any(|neighbour| resolves(neighbour, gateway)));
            }
        }
        let Some(gateway) = missing.first() else { return Ok(()) };
        if began.elapsed() >= patience {
            let port = trial.port(gateway.port);
            return Err(Problem::error(format!("the gateway {} did not answer port `{}`", gateway.address, port.name))
                .at(port.span, "declared here")
                .help(
                    "check the cable, the VLAN and the port's `address`, or give the gateway's MAC in the lab file",
                ));
        }
        thread::sleep(NEIGHBOUR_POLL);
    }
}
