on run arguments
	display notification (item 2 of arguments) with title (item 1 of arguments)
end run
