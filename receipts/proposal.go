package receipts

// A Proposal is the change that a job last proposed.
type Proposal struct {
	// Files holds the new content by path, and Deleted the paths to remove.
	Files   map[string]Output `json:"files,omitempty"`
	Deleted []string          `json:"deleted,omitempty"`
}
