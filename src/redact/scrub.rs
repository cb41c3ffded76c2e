//! Replacing hidden values in text with where they came from.

use std::cmp::Reverse;

use super::hidden::Hidden;

/// Scrubs the first `limit` bytes of `text`, and drops the rest.
pub fn scrub(text: &str, hidden: &[Hidden<'_>], limit: usize) -> String {
    let shown = text.floor_char_boundary(limit);
    // For each offset, the longest value that starts there. A value may run on past the limit.
    let mut longest: Vec<Option<&Hidden<'_>>> = vec![None; shown];
    let mut by_length: Vec<_> = hidden.iter().collect();
    by_length.sort_by_key(|hidden| Reverse(hidden.form.len()));
    for hidden in by_length {
        let haystack = &text.as_bytes()[..text.len().min(shown + hidden.form.len() - 1)];
        let finder = memchr::memmem::Finder::new(hidden.form.as_bytes());
        let mut from = 0;
        // One byte on, not one match on: matches may overlap.
        while let Some(start) = finder.find(&haystack[from..]).map(|offset| from + offset) {
            longest[start].get_or_insert(hidden);
            from = start + 1;
        }
    }

    let (mut out, mut covered) = (String::new(), 0);
    for (offset, c) in text[..shown].char_indices() {
        if out.len() >= limit {
            return out + "…";
        }
        if offset >= covered {
            match longest[offset] {
                Some(hidden) => out.extend(["<", &hidden.source, ">"]),
                None => out.push(c),
            }
        }
        covered = covered.max(offset + longest[offset].map_or(0, |hidden| hidden.form.len()));
    }
    if shown.max(covered) < text.len() { out + "…" } else { out }
}
