use std::cmp::Ordering;

/// The order people expect of names: `gpu-2` before `gpu-10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(a).cmp(parts(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_value() {
        let mut names = ["gpu-10", "10.0.0.12", "gpu-2", "10.0.0.3", "gpu"];
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(names, ["10.0.0.3", "10.0.0.12", "gpu", "gpu-2", "gpu-10"]);
    }
}
