package deployment

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sandform/sandform/internal/plan"
	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/state"
)

// markerOf reads the newest marker among one deployment's objects.
func markerOf(objects []providers.Object) (newest state.Marker, found bool) {
	for i := range objects {
		if marker, readable := readMarker(&objects[i]); readable && (!found || marker.Serial > newest.Serial) {
			newest, found = marker, true
		}
	}
	return newest, found
}

func readMarker(object *providers.Object) (state.Marker, bool) {
	if object == nil || object.Class != providers.ClassNote || object.Address() != providers.MarkerAddress {
		return state.Marker{}, false
	}
	var marker state.Marker
	err := json.Unmarshal([]byte(object.Labels[providers.LabelNote]), &marker)
	return marker, err == nil
}

// marker is the engine's, else the copy in state, which errs towards keeping.
func (d *Deployment) marker(objects []providers.Object) state.Marker {
	if marker, found := markerOf(objects); found {
		return marker
	}
	return d.state.Meta.Marker
}

func (d *Deployment) nextMarker(p *Planned, options ApplyOptions) state.Marker {
	marker := d.marker(p.input.Observed)
	marker.Keep = p.Keep
	if p.options.Destroy {
		return marker
	}
	if len(p.input.Observed) == 0 {
		marker = state.Marker{Keep: p.Keep} // the copy in state is of a life that ended elsewhere
	}
	if options.TTL != nil {
		marker.TTL, marker.Expires = *options.TTL, time.Time{}
	}
	if marker.TTL > 0 {
		marker.Expires = time.Now().Add(marker.TTL).UTC()
	}
	if options.Owner != "" || isOrphan(marker) {
		marker.Owner = options.Owner
	}
	if d.place != "" && d.place != d.id {
		marker.Place = d.place
	}
	return marker
}

func (d *Deployment) writeMeta(marker state.Marker) error {
	meta := d.meta()
	meta.Marker = marker
	if meta.Equal(&d.state.Meta) {
		return nil
	}
	entry := state.Entry{Meta: &meta}
	if err := (journal{d}).Append(entry); err != nil {
		return err
	}
	d.state.Apply(entry)
	return nil
}

// setMarker leaves the engine with exactly one marker that says this, or none if it says nothing.
func (d *Deployment) setMarker(ctx context.Context, marker state.Marker, holdings []plan.Holding) error {
	var old []state.Record
	var current *state.Record
	for i := range holdings {
		h := &holdings[i]
		if h.Record.Address != providers.MarkerAddress {
			continue
		}
		present, readable := readMarker(h.Object)
		marker.Serial = max(marker.Serial, present.Serial)
		if current == nil && readable && h.Recorded && !h.Record.Tainted() && present.SaysSame(&marker) && !marker.Empty() {
			current = &h.Record
		} else {
			old = append(old, h.Record)
		}
	}
	if current == nil {
		marker.Serial++
	}
	if marker.Empty() {
		marker = state.Marker{}
	}
	if err := d.writeMeta(marker); err != nil {
		return err
	}
	if current != nil {
		return d.work().Discard(old)
	}
	return d.work().ReplaceMarker(ctx, marker, old)
}

// renewTerm counts the time to live from the end of an apply that has used up a part of it. The
// first marker had to come before all else, in case the apply was killed.
func (d *Deployment) renewTerm(ctx context.Context, marker state.Marker) error {
	expires := time.Now().Add(marker.TTL).UTC()
	if marker.TTL == 0 || expires.Sub(marker.Expires) < marker.TTL/100 {
		return nil
	}
	standing := marker.Expires
	marker.Expires = expires
	notes, err := d.list(ctx, providers.Query{Deployment: d.id, Class: providers.ClassNote, Brief: true})
	if err = errors.Join(err, d.reload()); err == nil {
		err = d.setMarker(ctx, marker, plan.Inventory(d.state.Records(), notes))
	}
	if err != nil && time.Now().After(standing) {
		return fmt.Errorf("the time to live ran out during the apply, and could not be renewed: %w", err)
	}
	if err != nil {
		d.options.Log.Warn("the time to live counts from the start of the apply", "error", err)
	}
	return nil
}
