package receipts

import "time"

// Notices remembers what people have been told, so that each change is told once.
type Notices struct {
	// Unsent lists graduated sends of which nobody has been told yet.
	Unsent []Send `json:"unsent,omitempty"`
}

// A Send is one start of a graduated job.
type Send struct {
	Claim string    `json:"claim"`
	Job   string    `json:"job"`
	At    time.Time `json:"at"`
	// Content is what it was given to send, by "job/output".
	Content map[string]Output `json:"content,omitempty"`
}
