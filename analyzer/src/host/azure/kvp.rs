//! Hyper-V's key-value pool, where Azure tells a VM its RDMA addresses.

use super::Assigned;

const KEY_LEN: usize = 512;
const RECORD_LEN: usize = KEY_LEN + 2048;
/// Keeps a badly damaged pool from filling the screen with errors.
const MAX_ERRORS: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub struct Pool {
    pub nd_driver_version: Option<String>,
    pub assigned: Vec<Assigned>,
    /// Each begins with its offset. The other records are still used.
    pub errors: Vec<String>,
}

pub fn parse(bytes: &[u8]) -> Pool {
    let mut pool = Pool::default();
    for (number, record) in bytes.chunks(RECORD_LEN).enumerate() {
        if let Err(error) = pool.add(record)
            && pool.errors.len() < MAX_ERRORS
        {
            pool.errors.push(format!("offset {}: {error}", number * RECORD_LEN));
        }
    }
    pool
}

impl Pool {
    fn add(&mut self, record: &[u8]) -> Result<(), String> {
        if record.len() < RECORD_LEN {
            return Err(format!("the last record is truncated, at {} of {RECORD_LEN} bytes", record.len()));
        }
        let (key, value) = record.split_at(KEY_LEN);
        let key = padded_text(key).ok_or("the record's key is damaged")?;
        let value = || padded_text(value).ok_or(format!("the value of {key} is damaged"));
        match key {
            "NdDriverVersion" => self.nd_driver_version = Some(value()?.to_owned()),
            "IPoIB_Data" => self.assigned = pairs(value()?)?,
            _ => {}
        }
        Ok(())
    }
}

fn padded_text(field: &[u8]) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(field).ok()?.to_str().ok().map(str::trim)
}

/// `NUMPAIRS:2|00155D33FF1D:172.16.1.20|00155D33FF1E:172.16.1.21`
fn pairs(value: &str) -> Result<Vec<Assigned>, String> {
    let mut parts = value.split('|').map(str::trim).filter(|part| !part.is_empty());
    let count: usize = (parts.next().and_then(|first| first.strip_prefix("NUMPAIRS:")?.parse().ok()))
        .ok_or("IPoIB_Data does not begin with NUMPAIRS and a count")?;
    let pair = |part: &str| {
        (part.rsplit_once(':').and_then(|(mac, address)| Assigned::parse(mac, address)))
            .ok_or(format!("IPoIB_Data holds {part:?}, which is not a MAC and an IPv4 address"))
    };
    let assigned = parts.map(pair).collect::<Result<Vec<_>, _>>()?;
    if assigned.len() != count {
        return Err(format!("IPoIB_Data says NUMPAIRS:{count} but holds {}", assigned.len()));
    }
    Ok(assigned)
}
