//! The table that a perftest program prints.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Results {
    pub size: u64,
    pub path_mtu: Option<u16>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Figures {
    Bandwidth {
        gbps: f64,
    },
    Latency {
        /// The median; the mean in a timed run, which prints no other.
        latency_us: f64,
        average_us: Option<f64>,
        p99_us: Option<f64>,
    },
}

/// Older releases print `MB/sec`, and mean the same.
const GBPS_IN_A_MIB: f64 = (8 << 20) as f64 / 1e9;

impl Results {
    /// Of several sizes, the largest for bandwidth and the smallest for latency.
    pub fn parse(output: &str) -> Option<Self> {
        let mut lines = output.lines();
        let (_, header) = lines.find_map(|line| line.split_once("#iterations"))?;
        let columns: Vec<_> = header.split_inclusive(']').map(str::trim).collect();
        let path_mtu = output.lines().find_map(path_mtu);
        let mut rows = lines.filter_map(|line| {
            let mut cells = line.split_whitespace();
            let (size, _iterations) = (cells.next()?.parse().ok()?, cells.next()?.parse::<u64>().ok()?);
            let cells: Vec<_> = cells.collect();
            Some(Self { size, path_mtu, figures: figures(&columns, &cells)? })
        });
        let first = rows.next()?;
        Some(if matches!(first.figures, Figures::Bandwidth { .. }) {
            rows.next_back().unwrap_or(first)
        } else {
            first
        })
    }
}

/// From the banner's line `Mtu : 4096[B]`.
fn path_mtu(line: &str) -> Option<u16> {
    let value = line.trim().strip_prefix("Mtu")?.trim_start_matches([' ', '\t', ':']);
    value.split('[').next()?.parse().ok()
}

fn figures(columns: &[&str], cells: &[&str]) -> Option<Figures> {
    let column = |name: &str| {
        let value = cells.get(columns.iter().position(|column| *column == name)?)?.parse::<f64>().ok()?;
        (value.is_finite() && value >= 0.0).then_some(value)
    };
    let mebibytes = column("BW average[MiB/sec]").or(column("BW average[MB/sec]"));
    if let Some(gbps) = column("BW average[Gb/sec]").or(mebibytes.map(|rate| rate * GBPS_IN_A_MIB)) {
        return Some(Figures::Bandwidth { gbps });
    }
    let average_us = column("t_avg[usec]");
    let latency_us = column("t_typical[usec]").or(average_us)?;
    Some(Figures::Latency { latency_us, average_us, p99_us: column("99% percentile[usec]") })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gbps(unit: &str, rows: &str) -> Option<f64> {
        let header = format!(" #bytes  #iterations  BW peak[{unit}]  BW average[{unit}]  MsgRate[Mpps]");
        match Results::parse(&format!("{header}\n{rows}\n-----\n"))?.figures {
            Figures::Bandwidth { gbps } => Some((gbps * 100.0).round() / 100.0),
            Figures::Latency { .. } => None,
        }
    }

    #[test]
    fn megabytes_are_binary_and_gigabits_decimal() {
        assert_eq!(gbps("MB/sec", " 65536 5000 11600.00 11500.00 \t\t 0.18"), Some(96.47));
        assert_eq!(gbps("MiB/sec", " 65536 5000 11600.00 11500.00 0.18"), Some(96.47));
        assert_eq!(
            gbps("Gb/sec", "Conflicting CPU frequency\n 2 5 0.1 0.1 6\n 65536 5 97.5 96.5 0.18"),
            Some(96.5)
        );
    }

    #[test]
    fn what_cannot_be_read_is_no_result() {
        assert_eq!(gbps("GB/sec", " 65536 5000 12.0 11.0 0.18"), None);
        for rows in ["", " 65536 5000 1.0", " 65536 5000 inf inf 0", " 65536 5000 -nan -nan 0"] {
            assert_eq!(gbps("Gb/sec", rows), None, "{rows}");
        }
    }

    #[test]
    fn latency_is_the_median_where_there_is_one() {
        let counted = " Mtu             : 4096[B]\n #bytes #iterations    t_min[usec]    t_max[usec]  \
                       t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]   \
                       99.9% percentile[usec] \n 8  30  853.29  3183.32  1048.96 \t 1419.96 \t585.38 \t3100.1 3183.32";
        let figures =
            Figures::Latency { latency_us: 1048.96, average_us: Some(1419.96), p99_us: Some(3100.1) };
        assert_eq!(Results::parse(counted), Some(Results { size: 8, path_mtu: Some(4096), figures }));
        let timed = Results::parse(" #bytes  #iterations  t_avg[usec]  tps average\n 2  1000  1.5  333333.0");
        assert!(matches!(timed.unwrap().figures, Figures::Latency { latency_us: 1.5, .. }));
    }
}
