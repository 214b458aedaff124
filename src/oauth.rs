//! How each of our OAuth clients is set up: the broker, the exchange, a stored login and the relay.

use oauth2::basic::BasicClient;
use oauth2::{AuthType, AuthUrl, ClientId, ClientSecret, EndpointNotSet, EndpointSet, TokenUrl};
use servicenow::upstream::InstanceUrl;
use url::ParseError;

pub type OauthClient = BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// The secret goes in the form, which the instance and Entra both accept.
pub fn client(authorize: String, token: String, id: &str, secret: Option<&str>) -> Result<OauthClient, ParseError> {
    let client = BasicClient::new(ClientId::new(id.into()))
        .set_auth_type(AuthType::RequestBody)
        .set_auth_uri(AuthUrl::new(authorize)?)
        .set_token_uri(TokenUrl::new(token)?);
    Ok(match secret {
        Some(secret) => client.set_client_secret(ClientSecret::new(secret.into())),
        None => client,
    })
}

pub fn at_instance(instance: &InstanceUrl, id: &str, secret: Option<&str>) -> Result<OauthClient, ParseError> {
    client(format!("{}/oauth_auth.do", instance.for_people()), format!("{instance}/oauth_token.do"), id, secret)
}
