package server

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
	"github.com/sluice-ci/sluice/internal/git/internal/wire"
)

// arguments are the lines of a command, by first word.
type arguments map[string][]string

func (repo Repo) upload(out *wire.Message, body []byte) error {
	header, rest, err := wire.Lines(body)
	if err != nil || len(header) == 0 {
		return err
	}
	args := arguments{}
	if len(rest) > 0 {
		lines, _, err := wire.Lines(rest)
		if err != nil {
			return err
		}
		for _, line := range lines {
			key, value, _ := strings.Cut(line, " ")
			args[key] = append(args[key], value)
		}
	}
	defer out.WriteString(wire.Flush)
	switch {
	case slices.Contains(header, "command=ls-refs"):
		repo.listRefs(out, args)
		return nil
	case slices.Contains(header, "command=fetch"):
		return fetch(out, repo.Store.Objects(), args)
	}
	return errors.New("unknown command")
}

func (repo Repo) listRefs(out *wire.Message, args arguments) {
	refs := repo.Refs()
	asked := func(name string) bool {
		prefixes := args["ref-prefix"]
		return prefixes == nil || slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
	}
	if head := refs[repo.Head]; asked("HEAD") && head != "" {
		out.Line("%s HEAD symref-target:%s", head, repo.Head)
	} else if asked("HEAD") && args["unborn"] != nil {
		out.Line("unborn HEAD symref-target:%s", repo.Head)
	}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if asked(name) {
			out.Line("%s %s", refs[name], name)
		}
	}
}

// commits returns the arguments under key that name commits of the store.
func (args arguments) commits(db *odb.DB, key string) (ids []odb.ID) {
	for _, hash := range args[key] {
		id, _ := odb.ParseID(hash) // a bad one is in no store
		if _, err := db.Links(id); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func fetch(out *wire.Message, db *odb.DB, args arguments) error {
	if args["deepen-since"] != nil || args["deepen-not"] != nil {
		return errors.New("this server deepens only by a number of commits")
	}
	selection := odb.Selection{DB: db, Level: odb.Blobs}
	if slices.Contains(args["filter"], "blob:none") {
		selection.Level = odb.Trees
	}
	for _, hash := range args["want"] {
		id, _ := odb.ParseID(hash) // a bad one is in no store
		o, err := db.Get(id)
		if err != nil {
			return fmt.Errorf("upload-pack: not our ref %.40s", hash)
		}
		if o.Kind == odb.KindBlob { // a partial clone filling in
			selection.Object(id)
		}
	}
	haves := args.commits(db, "have")
	if args["done"] == nil && args["have"] != nil {
		out.Line("acknowledgments")
		if len(haves) == 0 {
			out.Line("NAK")
			return nil
		}
		for _, id := range haves {
			out.Line("ACK %s", id)
		}
		out.Line("ready")
		out.WriteString(wire.Delim)
	}
	var base odb.ID
	if len(haves) > 0 {
		base = haves[0]
	}
	commits, has, err := choose(out, db, args, haves)
	if err == nil {
		err = selection.History(commits, func(id odb.ID) bool { return has[id] }, base)
	}
	if err != nil {
		return err
	}
	pack, err := db.Pack(selection.IDs)
	out.Line("packfile")
	out.Band(wire.Data, pack)
	return err
}

// choose lists the commits to send and those that the client has. If the
// client deepens, it says where its history now ends.
func choose(out *wire.Message, db *odb.DB, args arguments, haves []odb.ID) (send []odb.ID, has map[odb.ID]bool, err error) {
	wants, shallow := args.commits(db, "want"), args.commits(db, "shallow")
	isShallow := setOf(shallow)
	had, err := db.Ancestry(haves, 0, func(id odb.ID) bool { return isShallow[id] })
	if err != nil {
		return nil, nil, err
	}
	has = setOf(append(had, shallow...))
	isHad := func(id odb.ID) bool { return has[id] }
	if args["deepen"] == nil || args["deepen-relative"] != nil {
		if send, err = db.Ancestry(wants, 0, isHad); err != nil || args["deepen"] == nil {
			return send, has, err
		}
	}
	depth, err := strconv.Atoi(args["deepen"][0])
	if err != nil {
		return nil, nil, err
	}
	if args["deepen-relative"] != nil {
		wants, depth = shallow, depth+1
	}
	within, err := db.Ancestry(wants, depth, nil)
	if err != nil {
		return nil, nil, err
	}
	isWithin := setOf(within)
	out.Line("shallow-info")
	for _, id := range within {
		links, _ := db.Links(id) // Ancestry has read it
		edge := slices.ContainsFunc(links.Parents, func(p odb.ID) bool { return !isWithin[p] })
		if edge && !isShallow[id] {
			out.Line("shallow %s", id)
		} else if !edge && isShallow[id] {
			out.Line("unshallow %s", id)
		}
	}
	out.WriteString(wire.Delim)
	return append(send, slices.DeleteFunc(within, isHad)...), has, nil
}

func setOf(ids []odb.ID) map[odb.ID]bool {
	set := make(map[odb.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
