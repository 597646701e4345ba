package cron

// Fields are a schedule's values, one bit for each. Sunday is 0.
type Fields struct {
	Minute, Hour, Day, Month, Weekday uint64
	// EitherDay joins Day and Weekday by "or".
	EitherDay bool
}

// Fields returns what the schedule matches on its zone's wall clock.
func (s *Schedule) Fields() Fields {
	return Fields{uint64(s.minute), uint64(s.hour), uint64(s.day), uint64(s.month), uint64(s.weekday), s.eitherDay}
}
