package config

import "slices"

// Join puts two sets of diagnostics together. Either may be nil, and so is an empty result.
func Join(a, b *Diagnostics) *Diagnostics {
	items := slices.Concat(a.Items(), b.Items())
	if len(items) == 0 {
		return nil
	}
	return &Diagnostics{items: items}
}
