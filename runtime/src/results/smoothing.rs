//! Takes the steps of single frames out of a running total, so that a steady rate is drawn as a level line.
//!
//! At 150pps, intervals of 10ms hold 1, 2, 1, 2 … frames, which as rates are a square wave of 100pps and 200pps. Their
//! running total 0, 1, 3, 4, 6 … never strays a whole frame from a straight line, so that line replaces it. An outage
//! bends the total by more than that, and the bend is kept. This is the Ramer–Douglas–Peucker algorithm.

/// Frames and bytes.
pub(super) type Total = [f64; 2];

/// Moves each total onto a straight line between two that are kept. No total moves by more than `tolerance`.
pub(super) fn straighten(totals: &mut [Total], tolerance: Total) {
    let [first, .., last] = *totals else { return };
    let length = (totals.len() - 1) as f64;
    let on_line = |at: usize| [0, 1].map(|part| first[part] + (last[part] - first[part]) * at as f64 / length);
    let distance = |at: usize| {
        let [frames, bytes] = [0, 1].map(|part| (totals[at][part] - on_line(at)[part]).abs() / tolerance[part]);
        frames.max(bytes)
    };
    let furthest = (1..totals.len() - 1).map(|at| (at, distance(at))).max_by(|one, other| one.1.total_cmp(&other.1));
    match furthest {
        Some((bend, distance)) if distance > 1.0 => {
            straighten(&mut totals[..=bend], tolerance);
            straighten(&mut totals[bend..], tolerance);
        }
        _ => {
            for (at, total) in totals.iter_mut().enumerate() {
                *total = on_line(at);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames in each interval, after straightening.
    fn straightened(frames_by: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut totals: Vec<Total> = (0..=100).map(|at| [frames_by(f64::from(at)).ceil(), 0.0]).collect();
        straighten(&mut totals, [1.5, 1.0]);
        totals.windows(2).map(|pair| pair[1][0] - pair[0][0]).collect()
    }

    #[test]
    fn a_steady_rate_is_level_however_few_its_frames() {
        for rate in [0.03, 0.5, 1.5, 7.25] {
            assert!(straightened(|at| at * rate).iter().all(|frames| (frames - rate).abs() < 0.011), "{rate}");
        }
    }

    #[test]
    fn an_outage_of_a_few_frames_still_shows() {
        let frames = straightened(|at| 1.5 * (at - (at - 40.0).clamp(0.0, 4.0)));
        assert!(frames[41] < 0.4 && frames[42] < 0.4, "{frames:?}");
        assert!((frames[20] - 1.5).abs() < 0.05 && (frames[80] - 1.5).abs() < 0.05, "{frames:?}");
    }
}
