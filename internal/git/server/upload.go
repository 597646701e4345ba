package server

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// arguments are the lines of a request by first word, with its capabilities.
// go-git's decoder stops at a filter and reads no haves.
type arguments map[string][]string

func readArguments(body []byte) (arguments, error) {
	args, lines := arguments{}, pktline.NewScanner(bytes.NewReader(body))
	for lines.Scan() {
		if words := strings.Fields(string(lines.Bytes())); len(words) == 1 {
			args[words[0]] = words
		} else if len(words) > 1 {
			args[words[0]] = append(args[words[0]], words[1])
			args["capabilities"] = append(args["capabilities"], words[2:]...)
		}
	}
	return args, lines.Err()
}

func (args arguments) asks(c capability.Capability) bool {
	return slices.Contains(args["capabilities"], c.String())
}

// commits returns the arguments under key that name commits of the store.
func (args arguments) commits(db *objects.DB, key string) (ids []plumbing.Hash) {
	for _, hash := range args[key] {
		if c, err := db.Commit(plumbing.NewHash(hash)); err == nil {
			ids = append(ids, c.Hash)
		}
	}
	return ids
}

func upload(out *bytes.Buffer, db *objects.DB, body []byte) error {
	args, err := readArguments(body)
	if err != nil || args["want"] == nil {
		return err
	}
	selection := objects.Selection{DB: db, Level: objects.Blobs}
	if slices.Contains(args["filter"], string(packp.FilterBlobNone())) {
		selection.Level = objects.Trees
	}
	for _, hash := range args["want"] {
		o, err := db.Get(plumbing.NewHash(hash), plumbing.AnyObject)
		if err != nil {
			return fmt.Errorf("upload-pack: not our ref %.40s", hash)
		}
		if o.Type() == plumbing.BlobObject { // a partial clone filling in
			selection.Object(o.Hash())
		}
	}
	haves := args.commits(db, "have")
	commits, has, err := choose(out, db, args, haves)
	if err != nil || args["have"] == nil && args["done"] == nil {
		return err
	}
	for i := 0; i < len(haves) && args.asks(capability.MultiACKDetailed); i++ {
		err = errors.Join(err, pktline.NewEncoder(out).Encodef("ACK %s common\n", haves[i]))
	}
	if args["done"] == nil { // more haves will follow
		return errors.Join(err, new(packp.ServerResponse).Encode(out, false))
	}
	var base plumbing.Hash
	var answer packp.ServerResponse
	if len(haves) > 0 {
		base, answer.ACKs = haves[0], haves[:1]
	}
	var pack bytes.Buffer
	return errors.Join(err, answer.Encode(out, false),
		selection.History(commits, func(id plumbing.Hash) bool { return has[id] }, base),
		db.WritePack(&pack, selection.Hashes), send(out, pack.Bytes(), args.asks(capability.Sideband64k)))
}

// choose lists the commits to send and those that the client has. If the
// client deepens, it says where its history now ends.
func choose(out *bytes.Buffer, db *objects.DB, args arguments, haves []plumbing.Hash) (commits []plumbing.Hash, has map[plumbing.Hash]bool, err error) {
	wants, shallow := args.commits(db, "want"), args.commits(db, "shallow")
	isShallow := setOf(shallow)
	had, err := db.Ancestry(haves, 0, func(id plumbing.Hash) bool { return isShallow[id] })
	if err != nil {
		return nil, nil, err
	}
	has = setOf(append(had, shallow...))
	isHad := func(id plumbing.Hash) bool { return has[id] }
	if args["deepen"] == nil || args.asks(capability.DeepenRelative) {
		if commits, err = db.Ancestry(wants, 0, isHad); err != nil || args["deepen"] == nil {
			return commits, has, err
		}
	}
	depth, err := strconv.Atoi(args["deepen"][0])
	if err != nil {
		return nil, nil, err
	}
	if args.asks(capability.DeepenRelative) {
		wants, depth = shallow, depth+1
	}
	within, err := db.Ancestry(wants, depth, nil)
	if err != nil {
		return nil, nil, err
	}
	isWithin := setOf(within)
	var update packp.ShallowUpdate
	for _, id := range within {
		links, _ := db.Commit(id) // Ancestry has read it
		edge := slices.ContainsFunc(links.ParentHashes, func(p plumbing.Hash) bool { return !isWithin[p] })
		if edge && !isShallow[id] {
			update.Shallows = append(update.Shallows, id)
		} else if !edge && isShallow[id] {
			update.Unshallows = append(update.Unshallows, id)
		}
	}
	return append(commits, slices.DeleteFunc(within, isHad)...), has, update.Encode(out)
}

func setOf(ids []plumbing.Hash) map[plumbing.Hash]bool {
	set := make(map[plumbing.Hash]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
