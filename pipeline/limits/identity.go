package limits

// Identity, and what is said of access.
const (
	// IgnoredEmails is how many emails a workspace can ignore. More are refused.
	IgnoredEmails = 1000
	// IgnoredEmailBytes is the length of one, which is the most that SMTP carries. A longer one is refused.
	IgnoredEmailBytes = 254
	// AccessReasons is how many reasons an access check gives for a denial. The rest are only counted.
	AccessReasons = 50
)
