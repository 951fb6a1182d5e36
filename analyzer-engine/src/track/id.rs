//! A diagnosis's ID follows from how it began, so a capture always gives the same ones.

use std::hash::Hasher;

use crate::diagnose::Finding;
use crate::model::DiagnosisId;

/// Crockford's, which has no two characters that look alike.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const LENGTH: u32 = 10;

pub fn of(salt: &str, finding: &Finding) -> DiagnosisId {
    let (mut hasher, diagnosis) = (siphasher::sip::SipHasher13::new(), &finding.diagnosis);
    let suspect =
        format!("{salt} {} {:?} {:?} {:?}", diagnosis.kind, diagnosis.switch, diagnosis.port, diagnosis.mac);
    hasher.write(suspect.as_bytes());
    [finding.began, finding.last].iter().for_each(|time| hasher.write(&time.0.to_le_bytes()));
    finding.scope.hosts().for_each(|host| hasher.write(&host.octets()));
    let hash = hasher.finish();
    DiagnosisId(
        String::from_iter((0..LENGTH).map(|at| char::from(ALPHABET[(hash >> (5 * at)) as usize % 32])))
            .into(),
    )
}
