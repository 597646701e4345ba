package server

import (
	"errors"
	"strings"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
	"github.com/sluice-ci/sluice/internal/git/internal/wire"
)

func (repo Repo) receive(out *wire.Message, body []byte) error {
	commands, pack, err := wire.Lines(body)
	if err != nil || len(commands) == 0 { // git probes with an empty request before a large one
		return err
	}
	var report wire.Message
	var unpackErr error
	if len(pack) > 0 {
		unpackErr = repo.Store.Objects().AddPack(pack)
	}
	if unpackErr != nil {
		report.Line("unpack %s", unpackErr)
	} else {
		report.Line("unpack ok")
	}
	banded := false
	for _, line := range commands {
		line, asks, _ := strings.Cut(line, "\x00")
		banded = banded || strings.Contains(asks, "side-band")
		fields := strings.Fields(line)
		if len(fields) != 3 { // a shallow clone's boundary, which connected makes needless
			continue
		}
		if unpackErr != nil {
			report.Line("ng %s unpacker error", fields[2])
		} else if err := repo.update(fields[2], fields[0], fields[1]); err != nil {
			report.Line("ng %s %s", fields[2], err)
		} else {
			report.Line("ok %s", fields[2])
		}
	}
	report.WriteString(wire.Flush)
	if !banded {
		*out = report
		return nil
	}
	out.Band(wire.Data, report.Bytes())
	out.WriteString(wire.Flush)
	return nil
}

func (repo Repo) update(ref, old, new string) error {
	none := odb.ID{}.String()
	if old == none {
		old = ""
	}
	if new == none {
		new = ""
	} else if !repo.connected(new) {
		return errors.New("missing necessary objects")
	}
	return repo.Update(ref, old, new)
}

// connected reports whether a commit is whole, back to the refs or to its root.
func (repo Repo) connected(hash string) bool {
	db, tips := repo.Store.Objects(), map[string]bool{}
	for _, tip := range repo.Refs() {
		tips[tip] = true
	}
	id, err := odb.ParseID(hash)
	if err != nil {
		return false
	}
	commits, err := db.Ancestry([]odb.ID{id}, 0, func(id odb.ID) bool { return tips[id.String()] })
	for _, commit := range commits {
		if held, _ := db.Holds(commit, odb.Blobs); !held {
			return false
		}
	}
	return err == nil
}
