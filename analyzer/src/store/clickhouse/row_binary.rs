//! ClickHouse's RowBinary: numbers in little-endian, and strings after their length in LEB128.

use std::io::{BufRead, Read};

use anyhow::{Result, bail, ensure};

use crate::store::tables::{Row, Type, Value};

const MAX_STRING_BYTES: u64 = 128 << 20;

pub fn write(row: &Row, out: &mut Vec<u8>) {
    for value in row {
        let bytes = match value {
            Value::Integer(number) => {
                out.extend(number.to_le_bytes());
                continue;
            }
            Value::Real(number) => {
                out.extend(number.to_le_bytes());
                continue;
            }
            Value::Text(text) => text.as_bytes(),
            Value::Bytes(bytes) => bytes,
        };
        let mut length = bytes.len();
        while length >= 0x80 {
            out.push(length as u8 | 0x80);
            length >>= 7;
        }
        out.push(length as u8);
        out.extend(bytes);
    }
}

/// `None` at the end.
pub fn read(input: &mut impl BufRead, columns: &[(&str, Type)]) -> Result<Option<Row>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let value = |&(_, kind): &(&str, Type)| {
        Ok(match kind {
            Type::Integer => Value::Integer(i64::from_le_bytes(array(input)?)),
            Type::Real => Value::Real(f64::from_le_bytes(array(input)?)),
            Type::Text => String::from_utf8(string(input)?)
                .map_or_else(|bad| Value::Bytes(bad.into_bytes()), Value::Text),
            Type::Bytes => Value::Bytes(string(input)?),
        })
    };
    columns.iter().map(value).collect::<Result<_>>().map(Some)
}

fn array<const N: usize>(input: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn string(input: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let [byte] = array(input)?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 && length <= MAX_STRING_BYTES {
            let mut bytes = Vec::with_capacity(length.min(1 << 16) as usize);
            ensure!(
                input.take(length).read_to_end(&mut bytes)? as u64 == length,
                "its response ends too soon"
            );
            return Ok(bytes);
        }
    }
    bail!("its response is not what ClickHouse sends")
}
