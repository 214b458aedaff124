//! Snowgate connects AI assistants to ServiceNow.
