package api

// routes lists every route of the API.
var routes = []interface{ endpoint() Endpoint }{
	Health, Ready, OpenAPI, Scrape, Profile,
	ListWorkspaces, CreateWorkspace, SetWorkspace,
	ListTokens, CreateToken, RevokeToken,
	Apply, ListConnections, GetConnection,
	ListTaps, GetTap, CreateTap, PatchTap, SwitchTap, SkipGap,
	GetSendTarget, BeginLoad, SendRecords, EndLoad, ConfirmLoad, AwaitLoad,
	RequestSyncs, ListSyncs, GetSync, CancelSync,
	ListCatalogTables, ListCatalogColumns, ListCatalogForeignKeys, ListCatalogLoads, ListCatalogQuality, SearchCatalog, SearchRows,
	RunQuery, CheckAccess, ConnectTrino, TrinoRules,
	Status, AwaitTaps, ListQuarantine, ReplayQuarantine,
	ListRebuilds, GetRebuild, ApproveRebuild, DeclineRebuild, AbortRebuild, AwaitRebuild, RequestRebuild, ScaleTap,
	DescribeToken, GetTapPlan, CompareRebuild, ListLoads, ListPeople, GetPerson,
}
