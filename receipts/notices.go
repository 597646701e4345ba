package receipts

import "time"

// Notices remembers what people have been told, so that each change is told once.
type Notices struct {
	Issue NoticeIssue `json:"issue,omitzero"`
	// Told holds, by channel, the keys of what it was told and still stands.
	Told map[string][]string `json:"told,omitempty"`
	// Unsent lists graduated sends of which some channel has not been told yet.
	Unsent []Send `json:"unsent,omitempty"`
	// Named holds when a run named each job that was held and is not otherwise due.
	Named map[string]time.Time `json:"named,omitempty"`
	// Turn is held by the one run that may deliver.
	Turn Turn `json:"turn,omitzero"`
}

// NoticeIssue is the managed issue as a run last left it.
type NoticeIssue struct {
	Number int  `json:"number"`
	Open   bool `json:"open,omitzero"`
	// Shown fingerprints its text.
	Shown string `json:"shown,omitempty"`
	// Posts counts the notices that it has taken, so that no two look alike.
	Posts int `json:"posts,omitzero"`
	// Doubt says that it may have taken one more, whose answer was lost.
	Doubt bool `json:"doubt,omitzero"`
}

// A Turn keeps overlapping runs from telling one thing twice.
type Turn struct {
	Run   string    `json:"run"`
	Until time.Time `json:"until"`
}

// A Send is one start of a graduated job.
type Send struct {
	Claim string    `json:"claim"`
	Job   string    `json:"job"`
	At    time.Time `json:"at"`
	// Content is what it was given to send, by "job/output".
	Content map[string]Output `json:"content,omitempty"`
	// Told lists the channels that have taken its notice.
	Told []string `json:"told,omitempty"`
}
