package deployment

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandform/sandform/internal/apply"
	"github.com/sandform/sandform/internal/process"
	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/state"
)

// location is which deployment is meant, and where its state lies.
type location struct {
	id string
	// home is the configuration's folder, and root the folder of state folders.
	home, root string
	// place is the id that this machine, folder and -f names give; empty for a named deployment.
	// It differs from id after a claim, since labels can't change.
	place string
	// settled says that the engine need not be asked whether another id has claimed the place.
	settled bool
	// stateIsScratch says that `gc` works in a folder of its own, which no apply will ever read.
	stateIsScratch bool
	// isGarbage says that the marker has given `gc` all that has the id, under any project's name.
	isGarbage bool
}

var validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}$`)

// filesDigits is how many of a default id's last digits come from the -f names alone. They
// let moved state be recognised without opening every folder.
const filesDigits = 6

func (l *location) folder() state.Folder { return state.Folder(filepath.Join(l.root, l.id)) }

func (d *Deployment) hasState() bool { return d.state.Meta.Deployment != "" }

func (d *Deployment) locate() error {
	o := &d.options
	files := make([]string, len(o.Files))
	d.home = realPath(o.Dir, ".")
	for i, file := range o.Files {
		files[i] = filepath.Join(realPath(o.Dir, filepath.Dir(file)), filepath.Base(file))
	}
	if len(files) > 0 {
		d.home = filepath.Dir(files[0])
	}
	d.root = filepath.Join(d.home, ".sandform")
	if o.StateDir != "" {
		d.root = realPath(o.Dir, o.StateDir)
	}
	d.id = o.Name
	switch {
	case o.Name == "" && o.Fresh:
		d.id = "run-" + apply.RandomHex(6)
	case o.Name == "":
		return d.locateDefault(files)
	case !validName.MatchString(o.Name):
		return fmt.Errorf("%q can't name a deployment: use up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit", o.Name)
	}
	d.settled = true
	return d.reload()
}

// realPath resolves links, so that two spellings of a folder are one place.
func realPath(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(dir, parent), filepath.Base(path))
	}
	return path
}

func (d *Deployment) locateDefault(files []string) error {
	for i, file := range files {
		if relative, err := filepath.Rel(d.home, file); err == nil {
			files[i] = relative
		}
	}
	slices.Sort(files)
	names := providers.Digest(slices.Compact(files)...)[:filesDigits]
	d.place = providers.Slug(filepath.Base(d.home), 20) + "-" + providers.Digest(process.Machine(), d.home, names)[:12] + names
	d.id = d.place
	if err := d.reload(); err != nil {
		return err
	}
	if !d.hasState() {
		if err := d.findOtherDefault(names); err != nil {
			return err
		}
	}
	d.settled = d.hasState()
	if meta := d.state.Meta; d.hasState() && meta.Place != "" && meta.Place != d.place && !d.options.Claiming {
		return fmt.Errorf("the state in %s was made in another place: %s, perhaps on another machine\n"+
			"If the folder was moved, run `sandform state claim`. If it is a copy, delete %s", d.folder(), meta.Folder, d.folder())
	}
	return nil
}

// findOtherDefault looks for default state under another id: claimed here, or else moved here.
func (d *Deployment) findOtherDefault(names string) error {
	entries, _ := os.ReadDir(d.root) // most often there is no such folder
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), names) || entry.Name() == d.place {
			continue
		}
		found, err := state.Folder(filepath.Join(d.root, entry.Name())).Load()
		if err != nil {
			return err
		}
		if found != nil && found.Meta.Place != "" && !d.isNeighbour(&found.Meta) && (d.state.Meta.Place == "" || found.Meta.Place == d.place) {
			d.id, d.state = entry.Name(), found
		}
	}
	return nil
}

// isNeighbour reports whether state in a -state folder belongs to another checkout that shares that folder.
func (d *Deployment) isNeighbour(meta *state.Meta) bool {
	if d.options.StateDir == "" || meta.Folder == d.home {
		return false
	}
	_, err := os.Stat(meta.Folder)
	return err == nil
}

func (d *Deployment) reload() error {
	loaded, err := d.folder().Reload(d.state)
	if err != nil {
		return err
	}
	if loaded == nil {
		loaded = &state.State{}
	}
	if owner := loaded.Meta.Deployment; owner != "" && owner != d.id {
		return fmt.Errorf("%s holds the state of deployment %s; give the folder that name again, or delete it if it is a copy", d.folder(), owner)
	}
	d.state = loaded
	return nil
}

// settle finishes locating a default deployment that has no state. Markers say which
// deployment has claimed this place, and whether the place's own id has moved away.
func (d *Deployment) settle(ctx context.Context) error {
	if d.settled {
		return nil
	}
	notes, err := d.list(ctx, providers.Query{Class: providers.ClassNote, Brief: true})
	if err != nil {
		return err
	}
	places := map[string]string{}
	for id, objects := range byDeployment(notes) {
		if marker, found := markerOf(objects); found && marker.Place != "" {
			places[id] = marker.Place
		}
	}
	id := d.place
	for n := 1; places[id] != "" && places[id] != d.place; n++ {
		head := len(d.place) - 12 - filesDigits
		id = d.place[:head] + providers.Digest(d.place, strconv.Itoa(n))[:12] + d.place[head+12:]
	}
	for claimant, place := range places {
		if place == d.place {
			id = claimant
		}
	}
	d.mu.Lock()
	d.id, d.settled, d.applier = id, true, nil
	d.mu.Unlock()
	return d.reload()
}
