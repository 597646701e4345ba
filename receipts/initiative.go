package receipts

// Initiative is the state of the cycle that scores templates.
type Initiative struct{}
